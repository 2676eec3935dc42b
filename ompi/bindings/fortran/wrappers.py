"""The procedures that Fortran calls. They are written in C, and call C's entry points."""
from __future__ import annotations

import textwrap

import bodies
from c_text import notice, wrap
from fortran.arguments import Conversion
from fortran.procedures import Interface, Procedure, is_callback, is_string, procedures_of
from table import Parameter, Table

HEAD = """\
#include "ompi/bindings/fortran/callback.h"
#include "ompi/bindings/fortran/section.h"

/* Their prototypes are in Fortran. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
"""


def _declare(procedure: Procedure, parameter: Parameter) -> str:
    const = "const " if parameter.direction == "in" else ""
    if procedure.is_descriptor(parameter) or (is_string(parameter) and procedure.has_descriptors):
        c_type = "const CFI_cdesc_t"
    elif is_callback(parameter) or parameter.kind.name == "pointer":
        c_type = "void"
    elif is_string(parameter):
        c_type = const + "char"
    elif procedure.is_choice(parameter):
        c_type = const + "void"
    elif parameter.kind.name in ("status", "f08_status"):
        c_type = const + "MPI_Status"
    else:
        c_type = const + {"int": "MPI_Fint"}.get(procedure.c_type(parameter),
                                                 procedure.c_type(parameter))
    return f"{c_type} *{parameter.name}"


def parameters_of(procedure: Procedure) -> dict[str, str]:
    """Each declaration, by its name. The lengths of strings come last."""
    declared = {each.name: _declare(procedure, each) for each in procedure.parameters}
    if procedure.has_ierror:
        declared["ierror"] = "MPI_Fint *ierror"
    for each in procedure.parameters:
        if is_string(each) and not procedure.has_descriptors:
            declared[f"{each.name}_length"] = f"size_t {each.name}_length"
    return declared


def _unstage(procedure: Procedure, conversion: Conversion) -> str:
    name = procedure.function.name
    if "target_rank" in conversion.parameters:
        return wrap("    outcome = ompi_f_unstage_access",
                    ["&call", "outcome", f'"{name}"', conversion.value("target_rank"),
                     conversion.value("win")], ";")
    if "request" in conversion.parameters:
        return f"    ompi_f_unstage_with_request(&call, outcome, {conversion.new_request()});"
    if procedure.function.call.name.endswith("_begin"):
        return f"    ompi_f_unstage_with_file(&call, outcome, {conversion.value('fh')});"
    return "    ompi_f_unstage(&call);"


def statements_of(procedure: Procedure, conversion: Conversion) -> list[str]:
    function = procedure.function
    arguments = [conversion.arguments.get(each.name, "0")
                 for each in function.parameters if each.kind.name != "varargs"]
    if procedure.returns:
        return [wrap("return entry", arguments, ";")]
    if not procedure.has_ierror:
        return [wrap("entry", arguments, ";")]
    end = "ompi_f_return(ierror, outcome);"
    if not any("&call" in line for line in conversion.before):
        return [*conversion.before, wrap("const int outcome = entry", arguments, ";"),
                *conversion.after, end]
    given = bodies.subject_of(function)
    subject = conversion.value(given.name) if given else "NULL"
    unstage = ["if (opal_unlikely(call.stage))", _unstage(procedure, conversion)]
    return ["struct ompi_f_call call = {0};", *conversion.before, "int outcome;",
            "if (opal_unlikely(call.error))",
            f'    outcome = ompi_f_raise(&call, "{function.name}", {subject});', "else",
            wrap("    outcome = entry", arguments, ";"), *(unstage if conversion.may_stage else []),
            *conversion.after, "ompi_f_end(&call);", end]


def _worker_name(procedure: Procedure) -> str:
    return "call_" + procedure.specific_name[len("MPI_"):].lower()


def _shortcut(procedure: Procedure, entry: str) -> list[str]:
    """Dense buffers go the way of the module mpi, which has nothing to clean up."""
    descriptors = [each.name for each in procedure.parameters if procedure.is_descriptor(each)]
    are_dense = " && ".join(f"ompi_f_is_dense({name})" for name in descriptors)
    arguments = [f"{name}->base_addr" if name in descriptors else name
                 for name in parameters_of(procedure)]
    plain = _worker_name(Procedure(procedure.function, Interface.MPI))
    return [f"    if (opal_likely({are_dense})) {{",
            wrap(f"        {plain}", [*arguments, entry], ";"), "        return;", "    }"]


def _wrapper(table: Table, procedure: Procedure, statements: list[str]) -> list[str]:
    """One function converts, for both the MPI_ and the PMPI_ name."""
    function, parameters = procedure.function, parameters_of(procedure)
    result = procedure.returns.c_type if procedure.returns else "void"
    worker = _worker_name(procedure)
    is_hot = "inline" in table.owner_of(function.call.body).properties and not procedure.is_c_form
    has_shortcut = is_hot and procedure.has_descriptors
    storage = "OPAL_INLINE" if is_hot and not has_shortcut else "OPAL_NOINLINE static"
    lines = ["", wrap(f"{storage} {result} {worker}",
                      [*parameters.values(), f"__typeof__({function.name}) *entry"], ""),
             "{", textwrap.indent("\n".join(statements), "    "), "}"]
    for prefix in ("", "P"):
        lines += [wrap(f"OPAL_API {result} {procedure.symbols(prefix)[0]}",
                       [*parameters.values()] or ["void"], ""), "{",
                  *(_shortcut(procedure, prefix + function.name) if has_shortcut else []),
                  wrap(f"    {'return ' if procedure.returns else ''}{worker}",
                       [*parameters, prefix + function.name], ";"), "}"]
    return lines


def write(table: Table) -> str:
    """mpif.h shares the module mpi's wrappers, and so does mpi_f08 where it would have the same."""
    lines = [notice("the table in ompi/api") + HEAD]
    written: dict[tuple[str, ...], Procedure] = {}
    for interface in (Interface.MPI, Interface.F08):
        for procedure in procedures_of(table, interface):
            statements = statements_of(procedure, Conversion(procedure))
            original = written.setdefault((procedure.function.name, *statements), procedure)
            if original is procedure:
                lines += _wrapper(table, procedure, statements)
            for prefix in ("", "P"):
                symbol = original.symbols(prefix)[0]
                lines += [f"OMPI_F_ALIAS({each}, {symbol});"
                          for each in procedure.symbols(prefix) if each != symbol]
    return "\n".join(lines) + "\n"
