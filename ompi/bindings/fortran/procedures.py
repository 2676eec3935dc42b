"""Which procedures each interface has, their names, and the types of their arguments."""
from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum
from typing import Iterator

from table import Function, Kind, Parameter, Table


class Interface(Enum):
    MPIF = "mpif.h"
    MPI = "mpi"
    F08 = "mpi_f08"


HANDLE_KINDS = ("comm", "datatype", "errhandler", "file", "group", "info", "message", "op",
                "request", "session", "win")
STRING_KINDS = ("string", "words", "word_lists")
INTEGER_KINDS = {"MPI_Aint": "MPI_ADDRESS_KIND", "MPI_Count": "MPI_COUNT_KIND",
                 "MPI_Offset": "MPI_OFFSET_KIND"}

# Where Fortran's direction is not C's.
INPUTS = {("MPI_Cancel", "request"), ("MPI_Free_mem", "base"),
          ("MPI_Abi_set_fortran_booleans", "logical_true"),
          ("MPI_Abi_set_fortran_booleans", "logical_false")}


def is_handle(parameter: Parameter) -> bool:
    return parameter.kind.name in HANDLE_KINDS


def is_string(parameter: Parameter) -> bool:
    return parameter.kind.name in STRING_KINDS


def is_callback(parameter: Parameter) -> bool:
    return "_function" in parameter.kind.c_type


@dataclass(frozen=True)
class Procedure:
    """A function of the table, as one interface has it."""

    function: Function
    interface: Interface

    @property
    def parameters(self) -> list[Parameter]:
        """Without `ierror`."""
        return [replace(each, direction="in") if (self.function.name, each.name) in INPUTS else each
                for each in self.function.parameters if "c-only" not in each.flags]

    @property
    def returns(self) -> Kind | None:
        return self.function.call.returns

    @property
    def has_ierror(self) -> bool:
        return not self.returns and self.function.name != "MPI_Pcontrol"

    @property
    def is_legacy(self) -> bool:
        return self.function.call.properties.get("fortran") == "legacy"

    @property
    def is_c_form(self) -> bool:
        return self.function.name.endswith("_c")

    def is_choice(self, parameter: Parameter) -> bool:
        """Whether it can have any type and rank."""
        if parameter.name == "buffer_addr":
            return self.interface is not Interface.F08
        return parameter.kind.name in ("buffer", "memory")

    def is_descriptor(self, parameter: Parameter) -> bool:
        """The ABI's booleans are logicals of any kind, and so never arrays."""
        return (self.interface is Interface.F08 and self.is_choice(parameter)
                and not parameter.name.startswith("logical_"))

    @property
    def has_descriptors(self) -> bool:
        """Such a procedure is BIND(C), without which gfortran passes a copy of a(:)%x."""
        return any(map(self.is_descriptor, self.parameters))

    @property
    def has_cptr_form(self) -> bool:
        """Whether a second procedure takes a C_PTR in place of an integer address."""
        return self.interface is Interface.MPI and any(
            each.name == "baseptr" for each in self.parameters)

    @property
    def generic_name(self) -> str:
        """Fortran cannot tell two procedures apart by their callbacks."""
        if self.is_c_form and not any(map(is_callback, self.parameters)):
            return self.function.name[:-len("_c")]
        return self.function.name

    @property
    def specific_name(self) -> str:
        if self.interface is not Interface.F08:
            return self.function.name
        return self.function.name + ("_f08ts" if self.has_descriptors else "_f08")

    def symbols(self, prefix: str) -> list[str]:
        """The names for the linker. `prefix` is "P" for the profiling names."""
        name = prefix + self.specific_name
        if self.has_descriptors:
            return [name]
        return [name.lower() + "_"] + ([name.lower() + "_cptr_"] if self.has_cptr_form else [])

    def c_type(self, parameter: Parameter) -> str:
        """That of the integer, for a parameter that is one."""
        kind = parameter.kind
        if kind.name in ("state", "attribute", "attribute_result"):
            return "int" if self.is_legacy else "MPI_Aint"
        if kind.name == "pointer":
            return "MPI_Aint"
        c_type = kind.large_type if self.function.is_large else kind.c_type
        return c_type if c_type in INTEGER_KINDS and not self.is_legacy else "int"

    def fortran_type(self, parameter: Parameter) -> str:
        """For all but choices and callbacks."""
        kind, is_f08 = parameter.kind.name, self.interface is Interface.F08
        if is_string(parameter):
            return "character(len=*)"
        if kind == "logical":
            return "logical"
        if kind == "f08_status" or (is_f08 and kind == "status"):
            return "type(MPI_Status)"
        if is_f08 and is_handle(parameter):
            return f"type({parameter.kind.c_type})"
        if is_f08 and kind == "pointer":
            return "type(c_ptr)"
        return integer_type(self.c_type(parameter))

    def dimensions(self, parameter: Parameter) -> list[str]:
        """The last, if it is "*", has any extent."""
        kind = parameter.kind.name
        if kind == "word_lists":
            return [str(parameter.length), "*"]
        inner = []
        if kind == "ranges":
            inner = ["3"]
        elif kind == "fortran_status" or (kind == "status" and self.interface is not Interface.F08):
            inner = ["MPI_STATUS_SIZE"]
        return inner + (["*"] if parameter.length or kind == "words" else [])


def integer_type(c_type: str) -> str:
    return f"integer(kind={INTEGER_KINDS[c_type]})" if c_type in INTEGER_KINDS else "integer"


def result_type(kind: Kind) -> str:
    return "real(kind=8)" if kind.c_type == "double" else integer_type(kind.c_type)


def _differs_from_plain_form(function: Function) -> bool:
    """Addresses and counts have one kind, so a _c form needs an int that has grown."""
    return any(is_callback(each) or (each.kind.c_type == "int" and each.kind.large_type != "int")
               for each in function.parameters)


def procedures_of(table: Table, interface: Interface) -> Iterator[Procedure]:
    for call in table.calls():
        fortran = call.properties.get("fortran")
        if fortran == "none" or (fortran == "legacy" and interface is Interface.F08):
            continue
        if interface is Interface.MPIF and any(each.kind.name == "f08_status"
                                               for each in call.parameters):
            continue
        for function in table.functions(call):
            procedure = Procedure(function, interface)
            if not procedure.is_c_form or (interface is Interface.F08
                                           and _differs_from_plain_form(function)):
                yield procedure
