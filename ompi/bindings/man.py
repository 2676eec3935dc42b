"""The calls' man pages, as one text that `make install` cuts at each line `.\\" file NAME`."""
from __future__ import annotations

import re
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path
from typing import Iterator

from c_binding import head_of, parameter_list
from c_text import wrap
from fortran import interfaces
from fortran.procedures import Interface, Procedure, procedures_of
from table import Function, Parameter, Table, TableError

NOTES_FILE = "notes.txt"
# What a terminal of 80 columns leaves beside the margins.
COLUMNS = 70

FORM_NOTES = {
    "nonblocking": "It returns at once. Its buffers and arrays belong to the library until MPI_Wait"
                   " or MPI_Test has completed the request.",
    "persistent": "Each MPI_Start runs it once, on what the buffers hold then, until"
                  " MPI_Request_free ends it.",
}
SIZES = {"size": "the number of ranks in {}", "peers": "the size of {}, or of its remote group",
         "indegree": "the number of sources in {}", "ndims": "the number of dimensions of {}",
         "outdegree": "the number of destinations in {}", "sum": "the sum of {}",
         "last": "the last entry of {}", "own": "this rank's entry of {}"}
DIRECTIONS = {"in": "in", "out": "out", "inout": "in and out"}
# The manual's page for each file of the table, if that is not mpi.md.
TOPICS = {"coll": "collectives", "dynamic": "dynamic", "fault": "fault-tolerance", "file": "files",
          "mpi_t": "profiling", "rma": "one-sided"}


def _read_notes(path: Path, names: list[str]) -> dict[str, list[str]]:
    notes: dict[str, list[str]] = {name: [] for name in names}
    lines = [(number, line) for number, line
             in enumerate(path.read_text(encoding="utf-8").splitlines(), 1)
             if line.strip() and not line.startswith("#")]
    named: set[str] = set()
    for is_text, group in groupby(lines, lambda each: each[1][0].isspace()):
        words = [(number, word) for number, line in group for word in line.split()]
        if is_text:
            for name in named:
                notes[name].append(" ".join(word for _, word in words))
            continue
        named = set()
        for number, pattern in words:
            found = [name for name in names if fnmatchcase(name, pattern)]
            if not found:
                raise TableError(f"{path}:{number}: no call of the table matches {pattern}")
            named.update(found)
    return notes


def _escape(text: str) -> str:
    return re.sub(r"^[.']", r"\\&\g<0>", text.replace("\\", r"\e").replace("-", r"\-"), flags=re.M)


def _prose(text: str) -> str:
    return re.sub(r"\bP?MPIX?_\w+", r"\\fB\g<0>\\fP", _escape(text))


def _code(title: str, blocks: list[str]) -> list[str]:
    return [f".SS {title}", ".nf", _escape("\n\n".join(blocks)), ".fi"]


def _c_forms(functions: list[Function]) -> list[str]:
    header = "mpi-ext.h" if functions[0].name.startswith("MPIX_") else "mpi.h"
    return _code("C", [f"#include <{header}>",
                       *(wrap(head_of(each, ""), parameter_list(each), ";", COLUMNS)
                         for each in functions)])


def _fortran_form(procedure: Procedure) -> str:
    name = procedure.generic_name
    dummies, declarations = interfaces.signature(procedure, name)
    lines = [wrap(name, dummies, "", COLUMNS)]
    # As a caller sees them: without the compilers' directives and the kinds that are the default.
    plain = (re.sub(r"\(kind=MPI_INTEGER_KIND\)|kind=c_char, ", "", each).split(" :: ")
             for each in declarations if not each.startswith("!"))
    for attributes, group in groupby(plain, lambda each: each[0]):
        for index, (_, variable) in enumerate(group):
            if index > 0 and len(lines[-1]) + len(variable) + 2 <= COLUMNS:
                lines[-1] += f", {variable}"
            else:
                lines.append(f"    {attributes} :: {variable}")
    return "\n".join(lines)


def _size(size: str) -> str:
    match = re.fullmatch(r"(\w+)\((\w+)\)", size)
    return SIZES[match[1]].format(match[2]) if match else size


def _describe(parameter: Parameter) -> Iterator[str]:
    summary, sizes = parameter.kind.summary, parameter.sizes
    if parameter.length:
        yield f"An array, whose length is {_size(parameter.length)}. Each entry is {summary}."
    elif sizes.keys() == {"count", "type"}:
        yield f"The data, as {_size(sizes['count'])} and {sizes['type']} describe them."
    else:
        yield (summary if summary.startswith("MPI") else summary[0].upper() + summary[1:]) + "."
    if "limit" in sizes:
        yield f"Its room is {sizes['limit']}."
    if parameter.special_values:
        where = " on an intercommunicator" if "MPI_ROOT" in parameter.special_values else ""
        yield f"May be {' or '.join(parameter.special_values)}{where}."
    if "unless" in sizes:
        yield f"Ignored if {sizes['unless']} is MPI_IN_PLACE."
    for flag, text in (("root", "Matters only at the root."), ("optional", "May be NULL in C."),
                       ("kept", "Still in use after the call returns."),
                       ("c-only", "Only in C."), ("large-only", "Only in the _c form.")):
        if flag in parameter.flags:
            yield text


def _description(function: Function, notes: list[str]) -> list[str]:
    call = function.call
    first = [function.summary, FORM_NOTES[function.form]] if function.form in FORM_NOTES else []
    paragraphs = [first, [call.summary, *notes]]
    if "deprecated" in call.properties:
        paragraphs.append([f"It is deprecated: use {call.properties['deprecated']}."])
    if "removed" in call.properties:
        paragraphs.append([f"MPI 3.0 removed it: use {call.properties['removed']}. In C it needs",
                           "-DWEFT_MPI1_COMPAT."])
    return [line for each in paragraphs if each for line in (".PP", _prose(" ".join(each)))][1:]


def _result(function: Function) -> str:
    call = function.call
    if call.returns:
        return f"It returns {call.returns.summary}."
    if call.lock == "tool":
        return "MPI_SUCCESS, or one of the MPI_T_ERR_ codes. No error handler is called."
    return ("MPI_SUCCESS, or an error code, which Fortran gets in ierror. An error goes to an"
            " error handler first; the default one ends the job, except for files.")


def _page(functions: list[Function], procedures: list[Procedure], notes: list[str],
          names: set[str], topic: str) -> list[str]:
    function, call = functions[0], functions[0].call
    summary = function.summary[0].lower() + function.summary[1:-1]
    lines = [f'.TH {function.name} 3 "" Weft "Weft manual"', ".nh", ".ad l", ".SH NAME",
             f"{', '.join(each.name for each in functions)} \\- {_escape(summary)}",
             ".SH SYNOPSIS", *_c_forms(functions)]
    for interface, title in ((Interface.F08, "Fortran: use mpi_f08"),
                             (Interface.MPI, "Fortran: use mpi, or include 'mpif.h'")):
        forms = [_fortran_form(each) for each in procedures if each.interface is interface]
        lines += _code(title, forms) if forms else []
    description = _description(function, notes)
    lines += [".SH DESCRIPTION", *description]
    lines += [".SH ARGUMENTS"] if function.parameters else []
    for each in functions[-1].parameters:
        lines += [".TP", f"\\fI{each.name}\\fP ({DIRECTIONS[each.direction]})",
                  _prose(" ".join(_describe(each)))]
    mentioned = re.findall(r"MPIX?_\w+", " ".join(description))
    others = {call.name, *call.properties.values(), *mentioned}
    related = [f".BR {name} (3)," for name in sorted(others & names - {function.name})]
    return [*lines, ".SH RETURN VALUE", _prose(_result(function)), ".SH SEE ALSO", *related,
            ".BR mpirun (1),", "and", f".I share/doc/weft/docs/{_escape(topic)}.md",
            "in the installation."]


def write(table: Table, folder: Path) -> str:
    """A call's _c form shares its page."""
    notes = _read_notes(folder / NOTES_FILE, [call.name for call in table.calls()])
    names = {each.name for call in table.calls() for each in table.functions(call)}
    procedures: dict[str, list[Procedure]] = {name: [] for name in names}
    for interface in (Interface.F08, Interface.MPI):
        for procedure in procedures_of(table, interface):
            procedures[procedure.function.name].append(procedure)
    lines = []
    for section in table.sections:
        for call in section.calls:
            for _, group in groupby(table.functions(call), lambda each: each.form):
                functions = list(group)
                lines += [f'.\\" file {functions[0].name}.3', *_page(
                    functions, [form for each in functions for form in procedures[each.name]],
                    notes[call.name], names, TOPICS.get(section.name, "mpi"))]
                for each in functions[1:]:
                    lines += [f'.\\" file {each.name}.3', f".so man3/{functions[0].name}.3"]
    return "\n".join(lines) + "\n"
