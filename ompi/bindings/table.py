"""Reads and checks the table of the MPI API. ompi/api/README.md describes its format."""
from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Iterator, Sequence

KINDS_FILE = "kinds.api"

DIRECTIONS = {"in", "out", "inout"}
KIND_PROPERTIES = {"c", "large", "by", "body", "declare", "values"}
PARAMETER_FLAGS = {"root", "kept", "optional", "c-only", "large-only"}
# These name other parameters, or are made of them.
PARAMETER_SIZES = {"count", "type", "at", "blocks", "limit", "unless"}
SIZE_FUNCTIONS = {"size", "peers", "indegree", "outdegree", "ndims", "sum", "last", "own"}
# The values that each property of a call may have, as a pattern.
CALL_PROPERTIES = {
    "large": "|only|told",
    "nonblocking": r"MPI_\w+",
    "persistent": r"MPI_\w+",
    "deprecated": r"MPI_\w+",
    "removed": r"MPI_\w+",
    "body": r"ompi_\w+",
    "refuse": r"ompi_\w+",
    "inline": r"ompi/[\w/]+\.h",
    "returns": r"\w+",
    "lock": "none|info|error_codes|tool",
    "fortran": "none|legacy",
}


class TableError(Exception):
    """A mistake in the table. The text starts with its file and line."""


@dataclass(frozen=True)
class Kind:
    name: str
    summary: str
    c_type: str
    large_type: str  # in a call's _c form; most kinds have just one type
    is_by_address: bool
    body_type: str | None  # what the body gets, if each binding must convert it
    declaration: str | None  # for a shape that the rules cannot make; NAME stands for the name
    values: tuple[str, ...]  # patterns for the constants that it can be


@dataclass(frozen=True)
class Parameter:
    name: str
    direction: str
    kind: Kind
    length: str | None = None  # of an array
    sizes: dict[str, str] = field(default_factory=dict)
    special_values: tuple[str, ...] = ()
    flags: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Call:
    """One entry of the table."""

    name: str
    summary: str
    parameters: tuple[Parameter, ...]
    properties: dict[str, str]
    returns: Kind | None  # None for an error code that goes to a handler

    @property
    def body(self) -> str:
        return self.properties.get("body", "ompi_" + self.name.partition("_")[2].lower())

    @property
    def lock(self) -> str:
        return "none" if self.returns else self.properties.get("lock", "engine")

    @property
    def has_forms(self) -> bool:
        return "nonblocking" in self.properties


@dataclass(frozen=True)
class Function:
    """One name that a program can call: an entry of the table in one form and one width."""

    name: str
    summary: str
    call: Call
    parameters: tuple[Parameter, ...]
    form: str  # "blocking", "nonblocking" or "persistent"
    is_large: bool


@dataclass(frozen=True)
class Section:
    """One file of the table."""

    name: str
    title: str
    calls: tuple[Call, ...]


@dataclass(frozen=True)
class Table:
    kinds: dict[str, Kind]
    sections: tuple[Section, ...]

    def calls(self) -> Iterator[Call]:
        for section in self.sections:
            yield from section.calls

    def owner_of(self, body: str) -> Call:
        """The first of the calls that share a body, which gives it its parameters."""
        return next(call for call in self.calls() if call.body == body)

    def functions(self, call: Call) -> Iterator[Function]:
        request = Parameter("request", "out", self.kinds["request"])
        info = Parameter("info", "in", self.kinds["info"])
        kept = tuple(replace(each, flags=each.flags | {"kept"})
                     if each.length or each.kind.is_by_address else each
                     for each in call.parameters)
        forms = [("blocking", call.name, call.summary, call.parameters)]
        if call.has_forms:
            forms += [("nonblocking", call.properties["nonblocking"], f"Starts an {call.name}.",
                       (*kept, request)),
                      ("persistent", call.properties["persistent"],
                       f"Prepares an {call.name} that can be started many times.",
                       (*kept, info, request))]
        large = call.properties.get("large")
        for form, name, summary, parameters in forms:
            if large == "only":
                yield Function(name, summary, call, parameters, form, True)
                continue
            narrow = tuple(each for each in parameters if "large-only" not in each.flags)
            yield Function(name, summary, call, narrow, form, False)
            if large is not None:
                yield Function(name + "_c", summary, call, parameters, form, True)


@dataclass
class _Line:
    place: str
    first: str
    rest: str

    def require(self, condition: object, complaint: str) -> None:
        if not condition:
            raise TableError(f"{self.place}: {complaint}")


def _read_entries(path: Path) -> list[tuple[_Line, list[_Line]]]:
    """Gives each line that starts at the margin, with the indented ones below it."""
    entries: list[tuple[_Line, list[_Line]]] = []
    for number, text in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        words = text.split("#")[0].split()
        if not words:
            continue
        line = _Line(f"{path}:{number}", words[0], " ".join(words[1:]))
        if text[0].isspace():
            line.require(entries, "this line is indented, but no entry has begun")
            entries[-1][1].append(line)
        else:
            entries.append((line, []))
    return entries


def _name_of(head: _Line, pattern: str) -> str:
    head.require(re.fullmatch(pattern + ":", head.first) and head.rest,
                 "an entry starts with its name, a colon and a summary")
    return head.first[:-1]


def _parse_kind(head: _Line, lines: list[_Line]) -> Kind:
    for line in lines:
        line.require(line.first in KIND_PROPERTIES, f"a kind has no property '{line.first}'")
    given = {line.first: line.rest for line in lines}
    head.require(("c" in given) != ("declare" in given), "a kind needs either 'c' or 'declare'")
    c_type = given.get("c", "")
    return Kind(_name_of(head, r"\w+"), head.rest, c_type, given.get("large", c_type),
                "by" in given, given.get("body"), given.get("declare"),
                tuple(pattern for line in lines if line.first == "values"
                      for pattern in line.rest.split()))


def _parse_parameter(line: _Line, kinds: dict[str, Kind]) -> Parameter:
    match = re.fullmatch(r"(\w+) (\w+)(?:\[(\S+)\])?( .*)?", line.rest)
    if not match:
        raise TableError(f"{line.place}: a parameter is a direction, a name and a kind")
    name, kind, length, details = match.groups()
    line.require(kind in kinds, f"{KINDS_FILE} has no kind '{kind}'")
    sizes: dict[str, str] = {}
    special_values: list[str] = []
    flags: set[str] = set()
    for word in (details or "").split():
        key, _, value = word.partition("=")
        if key == "or" and value:
            special_values += value.split(",")
        elif key in PARAMETER_SIZES and value:
            sizes[key] = value
        else:
            line.require(word in PARAMETER_FLAGS, f"a parameter has no detail '{word}'")
            flags.add(word)
    return Parameter(name, line.first, kinds[kind], length, sizes, tuple(special_values),
                     frozenset(flags))


def _check_references(line: _Line, parameter: Parameter, known: set[str]) -> None:
    for size in filter(None, [parameter.length, *parameter.sizes.values()]):
        match = re.fullmatch(r"(\w+)\((\w+)\)", size)
        line.require(not match or match[1] in SIZE_FUNCTIONS, f"'{size}' is no size")
        name = match[2] if match else size
        line.require(name.isdigit() or name in known, f"'{name}' is no parameter or constant")
    for value in parameter.special_values:
        line.require(value in known, f"'{value}' is no constant of mpi.h")


def _parse_call(head: _Line, lines: list[_Line], kinds: dict[str, Kind],
                constants: set[str]) -> Call:
    parameters = [(line, _parse_parameter(line, kinds))
                  for line in lines if line.first in DIRECTIONS]
    names = {parameter.name for _, parameter in parameters}
    head.require(len(names) == len(parameters), "two parameters have one name")
    for line, parameter in parameters:
        _check_references(line, parameter, constants | names)

    properties: dict[str, str] = {}
    for line in lines:
        if line.first in DIRECTIONS:
            continue
        line.require(line.first in CALL_PROPERTIES, f"a call has no property '{line.first}'")
        line.require(re.fullmatch(CALL_PROPERTIES[line.first], line.rest)
                     and (line.first != "returns" or line.rest in kinds),
                     f"'{line.first}' cannot be '{line.rest}'")
        properties[line.first] = line.rest
    head.require(("nonblocking" in properties) == ("persistent" in properties),
                 "'nonblocking' and 'persistent' go together")
    head.require("large" in properties
                 or all(each.kind.c_type == each.kind.large_type for _, each in parameters),
                 "a parameter has two widths, so the call needs 'large'")
    return Call(_name_of(head, r"MPIX?_\w+"), head.rest,
                tuple(each for _, each in parameters), properties,
                kinds.get(properties.get("returns", "")))


def read_table(folder: Path, constants: set[str], extensions: Sequence[Path] = ()) -> Table:
    """Reads all files of the table. `constants` are the names that entries may refer to."""
    kinds = {kind.name: kind for kind in (_parse_kind(*entry)
                                          for entry in _read_entries(folder / KINDS_FILE))}
    sections = []
    seen: set[str] = set()
    for path in [*sorted(folder.glob("*.api")), *extensions]:
        if path.name == KINDS_FILE:
            continue
        entries = _read_entries(path)
        if not entries or entries[0][0].first != "title":
            raise TableError(f"{path}:1: a file starts with its title")
        calls = []
        for head, lines in entries[1:]:
            head.require(head.first not in seen, "this call is in the table already")
            seen.add(head.first)
            calls.append(_parse_call(head, lines, kinds, constants))
        sections.append(Section(path.stem, entries[0][0].rest, tuple(calls)))
    return Table(kinds, tuple(sections))
