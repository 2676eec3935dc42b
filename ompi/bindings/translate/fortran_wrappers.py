"""The procedures for Fortran that all families share.

They are Weft's own wrappers, but that they call a family's entry points with its handles. The
helpers that differ are in dialect.h.
"""
from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import Iterator

from c_text import notice, wrap
from fortran import wrappers
from fortran.arguments import Conversion
from fortran.procedures import Interface, Procedure, is_handle, procedures_of
from table import Parameter, Table
from translate.entries import early_names
from translate.facts import kind_constant

HEAD = """\
#include "ompi/bindings/translate/generated/calls.h"

#include "ompi/bindings/fortran/callback.h"
#include "ompi/bindings/fortran/section.h"

/* Their prototypes are in Fortran. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
"""


@dataclass(frozen=True)
class FamilyProcedure(Procedure):
    """In mpi_f08, MPICH passes a buffer's descriptor and Open MPI its address."""

    takes_sections: bool

    def is_descriptor(self, parameter: Parameter) -> bool:
        return self.takes_sections and super().is_descriptor(parameter)

    @property
    def has_descriptors(self) -> bool:
        """None is BIND(C), so a string is an address and a length."""
        return False

    def names(self) -> list[str]:
        """For the linker. MPICH 4.0 has names of its own for the large and profiling forms."""
        stems = [name.lower() for name in (self.function.name, *early_names(self.function))]
        if self.interface is not Interface.F08:
            ends = ["_", "_cptr_"] if self.has_cptr_form else ["_"]
            return [prefix + stem + end for stem in stems for prefix in ("", "p") for end in ends]
        end = "_f08ts_" if self.takes_sections else "_f08_"
        names = [stem + end for stem in stems]
        if self.is_c_form:
            names.append(stems[0][:-len("_c")] + end + "large_")
        names += [name.replace("mpix_delete", "mpi_delete") for name in names if "x_delete" in name]
        return [each for name in names
                for each in (name, "p" + name, "p" + name.replace("_", "r_", 1))]


class FamilyConversion(Conversion):
    """Helpers get Weft's values, and the entry point gets the family's."""

    def value(self, name: str) -> str:
        parameter = self.parameters[name]
        if is_handle(parameter):
            return f"ompi_x_from_fortran({kind_constant(parameter.kind)}, *{name})"
        if parameter.kind.name == "rank":
            return f"ompi_x_take_value(OMPI_X_RANK, *{name})"
        return f"*{name}"

    def new_request(self) -> str:
        return "outcome ? NULL : ompi_x_f_request(c_request)"

    def has_own_type(self, parameter: Parameter) -> bool:
        """A derived type would be made by the standard ABI's calls, so all sections are staged."""
        return False

    def _load(self, parameter: Parameter, count: str, room: str) -> str:
        name, kind = parameter.name, kind_constant(parameter.kind)
        is_result = "true" if parameter.direction == "out" else "false"
        self.before.append(wrap(f"void *c_{name} = ompi_x_f_load",
                                [kind, name, count, room, is_result], ";"))
        if parameter.direction != "in":
            self.after.append(f"ompi_x_f_store({kind}, {name}, {count}, c_{name});")
        return f"c_{name}"

    def handle(self, parameter: Parameter) -> str:
        if self.is_by_value_in_c(parameter):
            return f"ompi_x_f2c({kind_constant(parameter.kind)}, *{parameter.name})"
        return self._load(parameter, "1", "&(ompi_x_handle){0}")

    def handles(self, parameter: Parameter) -> str:
        name = parameter.name
        self.before += [f"const MPI_Count n_{name} = {self.length(parameter)};",
                        f"ompi_x_handle few_{name}[OMPI_F_FEW_HANDLES];"]
        copied = f"ompi_x_is_int({kind_constant(parameter.kind)}) ? 0 : n_{name}"
        return self._load(parameter, f"n_{name}",
                          f"ompi_f_handle_room(&call, {copied}, few_{name})")


def _procedures(table: Table) -> Iterator[FamilyProcedure]:
    for interface in (Interface.MPI, Interface.F08):
        for each in procedures_of(table, interface):
            has_sections = each.has_descriptors
            if not (has_sections and each.is_c_form):  # Open MPI has no large forms
                yield FamilyProcedure(each.function, interface, takes_sections=False)
            if has_sections:
                yield FamilyProcedure(each.function, interface, takes_sections=True)


def _wrapper(procedure: FamilyProcedure, statements: list[str]) -> list[str]:
    name, parameters = procedure.function.name, wrappers.parameters_of(procedure)
    lines = [f"__typeof__({name}) *entry =",
             f"    ompi_x_family.profiles_fortran_in_c ? {name} : P{name};"]
    for each in filter(procedure.is_descriptor, procedure.parameters):
        parameters[each.name] = f"const struct ompi_x_gfortran_array *x_{each.name}"
        lines += [f"CFI_cdesc_t room_{each.name};", f"const CFI_cdesc_t *{each.name} = "
                  f"ompi_x_f_describe(x_{each.name}, &room_{each.name});"]
    result = procedure.returns.c_type if procedure.returns else "void"
    return ["", wrap(f"OPAL_API {result} {procedure.names()[0]}",
                     [*parameters.values()] or ["void"], ""),
            "{", textwrap.indent("\n".join(lines + statements), "    "), "}"]


def write(table: Table) -> str:
    """Procedures with the same statements share one function."""
    lines = [notice("the table in ompi/api") + HEAD]
    written: dict[tuple[str, ...], FamilyProcedure] = {}
    for procedure in _procedures(table):
        statements = wrappers.statements_of(procedure, FamilyConversion(procedure))
        original = written.setdefault((procedure.function.name, *statements), procedure)
        if original is procedure:
            lines += _wrapper(procedure, statements)
        symbol = original.names()[0]
        lines += [f"OMPI_F_ALIAS({name}, {symbol});"
                  for name in procedure.names() if name != symbol]
    return "\n".join(lines) + "\n"
