"""The binding for C with the standard ABI: mpi.h, and the entry points of libmpi_abi."""
from __future__ import annotations

import re
from enum import Enum, auto
from functools import partial
from typing import Callable, Iterable

import bodies
import observers
from c_text import COLUMNS, declare, join_type, notice, wrap
from table import Call, Function, Parameter, Section, Table

FORMS = {
    "blocking": "OMPI_BLOCKING",
    "nonblocking": "&(struct ompi_form){.request = request}",
    "persistent": "&(struct ompi_form){request, .is_persistent = true, .info = info}",
}


class Body(Enum):
    """Which form of the body a function calls."""

    PLAIN = auto()
    OBSERVED = auto()
    EITHER = auto()


def parameter_list(function: Function) -> list[str]:
    return [declare(each, function.is_large) for each in function.parameters] or ["void"]


def head_of(function: Function, prefix: str) -> str:
    return join_type(bodies.return_type(function.call), prefix + function.name)


def _prototypes(table: Table, calls: Iterable[Call]) -> str:
    """Each is one whole line, for grep and for the tools that make profilers from mpi.h."""
    lines = []
    for call in calls:
        successor = call.properties.get("deprecated")
        for function in table.functions(call):
            if not function.name.endswith("_c"):
                advice = f" Deprecated: use {successor}." if successor else ""
                lines += ["", f"/* {function.summary}{advice} */"]
            lines += [f"{head_of(function, prefix)}({', '.join(parameter_list(function))});"
                      for prefix in ("", "P")]
    return "\n".join(lines)


def _removal_notices(table: Table, calls: Iterable[Call]) -> str:
    return "\n".join(f"{head_of(function, '')}({', '.join(parameter_list(function))})\n"
                     f"    WEFT_REMOVED({call.properties['removed']});"
                     for call in calls for function in table.functions(call))


def _is_extension(call: Call) -> bool:
    return call.name.startswith("MPIX_")


def write_extension_header(table: Table, template: str) -> str:
    calls = _prototypes(table, filter(_is_extension, table.calls()))
    return notice("mpi-ext.h.in or the table in ompi/api") + template.replace("@CALLS@", calls)


def write_header(table: Table, template: str, version: str) -> str:
    removed = [call for call in table.calls() if "removed" in call.properties]
    current = {section.title: [call for call in section.calls
                               if call not in removed and not _is_extension(call)]
               for section in table.sections}
    major, minor, patch = re.findall(r"\d+", version)[:3]
    fillings = {
        "VERSION": version, "MAJOR": major, "MINOR": minor, "PATCH": patch,
        "CALLS": "\n\n".join(f"/* {title} */\n{_prototypes(table, calls)}"
                             for title, calls in current.items() if calls),
        "REMOVED_CALLS": _prototypes(table, removed),
        "REMOVAL_NOTICES": _removal_notices(table, removed),
    }
    for key, text in fillings.items():
        template = template.replace(f"@{key}@", text)
    return notice("mpi.h.in or the table in ompi/api") + template


def conversions(function: Function, prefix: str) -> list[str]:
    """Makes the arguments that have a `body` type, each with the helper `prefix` + its kind."""
    lines = []
    for position, each in enumerate(bodies.converted_parameters(function)):
        kind, name = each.kind, each.name
        suffix = "_large" if function.is_large and kind.large_type != kind.c_type else ""
        lines += [wrap(f"    {kind.body_type} c_{name} = {prefix}{kind.name}{suffix}", [name], ";"),
                  wrap("    ompi_c_take_offer",
                       [str(position), name, f"&c_{name}", f"sizeof c_{name}"], ";")]
    return lines


def _argument(parameter: Parameter, function: Function) -> str:
    """What the body gets for one parameter."""
    kind = parameter.kind
    if "large-only" in parameter.flags and not function.is_large:
        if bodies.is_counts(parameter):
            return "ompi_narrow_counts(NULL)"
        return "NULL" if parameter.length else "0"
    if kind.body_type:
        return f"c_{parameter.name}"
    if bodies.is_counts(parameter):
        return f"ompi_{'wide' if function.is_large else 'narrow'}_counts({parameter.name})"
    return parameter.name


def call_body(function: Function, opening: str, is_observed: bool = False) -> str:
    call = function.call
    if "refuse" in call.properties:
        return f'{opening}{call.properties["refuse"]}("{function.name}");'
    arguments = [_argument(each, function) for each in bodies.parameters_of(call)]
    if call.has_forms:
        arguments.append(FORMS[function.form])
    if call.properties.get("large") == "told":
        arguments.append("true" if function.is_large else "false")
    if is_observed:
        return wrap(opening + observers.name_of(call),
                    [*arguments, f'"{function.name}"', "__builtin_return_address(0)"], ";")
    return wrap(opening + call.body, arguments, ";")


def subject(function: Function) -> str:
    given = bodies.subject_of(function)
    if not given:
        return "NULL"
    return given.name if given.direction == "in" else f"{given.name} ? *{given.name} : NULL"


def run_body(function: Function, body: Body) -> list[str]:
    """Calls the body with its lock, and leaves the error code in `outcome`."""
    lock = function.call.lock
    if lock == "tool":
        return ["    int outcome = ompi_tool_enter();", "    if (outcome == MPI_SUCCESS)",
                call_body(function, "        outcome = "), "    ompi_tool_leave();"]
    line = call_body(function, "    const int outcome = ", body is Body.OBSERVED)
    if body is Body.EITHER and observers.is_observed(function.call):
        line = "\n".join(["    int outcome;", "    if (ompi_is_observed())",
                          call_body(function, "        outcome = ", is_observed=True), "    else",
                          call_body(function, "        outcome = ")])
    notes = observers.note_handles(function.call, f'"{function.name}"')
    if lock == "engine":
        return [f'    ompi_enter_call("{function.name}");', line, "    ompi_leave();"]
    if lock != "none":
        return [f"    ompi_{lock}_enter();", line, f"    ompi_{lock}_leave();", *notes]
    return [line, *notes]


def is_hot(table: Table, function: Function) -> bool:
    """Whether it is on the way of a short message."""
    return "inline" in table.owner_of(function.call.body).properties or function.name in (
        "MPI_Wait", "MPI_Waitall", "MPI_Test", "MPI_Start", "MPI_Sendrecv")


def define(table: Table, function: Function, head: str, parameters: list[str],
           statements: Callable[[Body], list[str]]) -> list[str]:
    """A hot one jumps to a twin while it is observed, which then costs it not even a register."""
    if not (is_hot(table, function) and observers.is_observed(function.call)):
        return [wrap(head, parameters, ""), "{", *statements(Body.EITHER), "}"]
    twin = "observed_" + function.name
    names = [re.findall(r"\w+", each)[-1] for each in parameters]
    return [wrap(f"OPAL_NOINLINE static int {twin}", parameters, ""), "{",
            *statements(Body.OBSERVED), "}", "", wrap(head, parameters, ""), "{",
            "    if (ompi_is_observed())", wrap(f"        return {twin}", names, ";"),
            *statements(Body.PLAIN), "}"]


def _statements(function: Function, body: Body) -> list[str]:
    unused = function.parameters if "refuse" in function.call.properties else ()
    lines = [*(f"    (void){each.name};" for each in unused), *conversions(function, "ompi_c_")]
    if function.call.returns:
        return [*lines, call_body(function, "    return ")]
    if function.call.lock == "tool":
        return [*lines, *run_body(function, body), "    return outcome;"]
    return [*lines, *run_body(function, body), "    if (opal_unlikely(outcome != MPI_SUCCESS))",
            f'        return ompi_raise("{function.name}", {subject(function)}, outcome);',
            "    return MPI_SUCCESS;"]


def _entry_point(table: Table, function: Function) -> str:
    """The MPI_ name is a weak alias of the PMPI_ name, so that a profiler can replace it."""
    parameters = parameter_list(function)
    alias = wrap(head_of(function, ""), parameters, "")
    attribute = f'__attribute__((weak, alias("P{function.name}")));'
    fits = len(alias.splitlines()[-1]) + 1 + len(attribute) <= COLUMNS
    return "\n".join([*define(table, function, head_of(function, "P"), parameters,
                              partial(_statements, function)),
                      alias + (" " if fits else "\n    ") + attribute])


def write_entry_points(table: Table, section: Section) -> str:
    inlined = {table.owner_of(call.body).properties.get("inline") for call in section.calls}
    headers = sorted({"ompi/api/observed.h", "ompi/bindings/c/convert.h", *filter(None, inlined)})
    includes = "\n".join(f'#include "{header}"' for header in headers)
    entry_points = [_entry_point(table, function)
                    for call in section.calls for function in table.functions(call)]
    return notice(f"ompi/api/{section.name}.api") + "\n\n".join([includes, *entry_points]) + "\n"
