"""A test program that links every call of an interface, by both names, and makes none."""
from __future__ import annotations

from fortran.interfaces import NOTICE, continued
from fortran.procedures import Interface, Procedure, is_callback, procedures_of, result_type
from table import Parameter, Table


def _variable(procedure: Procedure, parameter: Parameter) -> str:
    name = parameter.name
    if is_callback(parameter):
        return f"external :: {name}"
    if procedure.is_choice(parameter):
        return f"{'logical' if name.startswith('logical_') else 'real'} :: {name}(1)"
    shape = ", ".join(extent if extent.startswith("MPI_") or extent.isdigit() else "1"
                      for extent in procedure.dimensions(parameter))
    fortran_type = procedure.fortran_type(parameter).replace("len=*", "len=1")
    return f"{fortran_type} :: {name}" + (f"({shape})" if shape else "")


def _block(procedure: Procedure) -> list[str]:
    """With a module, the arguments go by keyword."""
    lines = [_variable(procedure, each) for each in procedure.parameters]
    if procedure.interface is Interface.F08:
        for each in filter(is_callback, procedure.parameters):
            model = each.kind.large_type if procedure.is_c_form else each.kind.c_type
            lines[lines.index(f"external :: {each.name}")] = \
                f"procedure({model.rstrip(' *')}), pointer :: {each.name}"
    else:
        lines = [line.replace("external ::", "procedure(), pointer ::") for line in lines]
    names = [each.name for each in procedure.parameters] + ["ierror"] * procedure.has_ierror
    arguments = ", ".join(name if procedure.interface is Interface.MPIF else f"{name}={name}"
                          for name in names)
    if procedure.returns:
        lines.append(f"{result_type(procedure.returns)} :: answer")
    lines += [continued(f"{'answer =' if procedure.returns else 'call'} "
                        f"{prefix}{procedure.generic_name}({arguments})") for prefix in ("", "P")]
    return ["block", *lines, "end block"]


def write(table: Table, interface: Interface) -> str:
    procedures = list(procedures_of(table, interface))
    is_module = interface is not Interface.MPIF
    return NOTICE + "\n".join([
        "program every_call", "use, intrinsic :: iso_c_binding, only: c_ptr",
        *([f"use {interface.value}", "implicit none"] if is_module
          else ["implicit none", f"include '{interface.value}'"]),
        "integer :: ierror", f"print '(i0, a)', {len(procedures)}, ' calls'",
        "if (command_argument_count() == 0) stop",
        *(line for each in procedures for line in _block(each)), "end program", ""])
