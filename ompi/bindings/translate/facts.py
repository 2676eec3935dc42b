"""A family's constants.txt, and the tables that come from it."""
from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from c_text import notice
from table import Kind, Table, TableError

FAMILIES = ("mpich", "openmpi")

# The kinds of handle, each with the size of Open MPI's predefined objects. A program has copies of
# those, and the loader complains if ours are larger.
OBJECT_SIZES = {"comm": 512, "datatype": 512, "errhandler": 1024, "file": 1536, "group": 256,
                "info": 256, "message": 256, "op": 2048, "request": 256, "session": 512, "win": 512}

# Addresses that an entry point swaps for the standard ABI's, wherever the table allows them.
ADDRESSES = ("MPI_IN_PLACE", "MPI_BUFFER_AUTOMATIC", "MPI_UNWEIGHTED", "MPI_WEIGHTS_EMPTY",
             "MPI_T_PVAR_ALL_HANDLES")
# What the hand-written code reads.
OTHER_CONSTANTS = ("MPI_VERSION", "MPI_SUBVERSION", "MPI_STATUS_IGNORE", "MPI_ERR_LASTCODE",
                   "MPI_DISPLACEMENT_CURRENT", "MPI_DISTRIBUTE_DFLT_DARG", "MPI_MAX_INFO_VAL")

NUMBER = r"-?(?:0x[0-9a-f]+|\d+)"


@dataclass(frozen=True)
class Fact:
    name: str
    value: int | str  # a number, or the symbol whose address it is
    fortran: int | None  # where that differs
    standard: str  # the constant of mpi.h that it stands for

    @property
    def in_fortran(self) -> int:
        return int(self.value) if self.fortran is None else self.fortran


def _as_int(text: str) -> int:
    """MPICH's constants are known by their 32 bits."""
    value = int(text, 0)
    return value - 2**32 if value >= 2**31 else value


def read_facts(family: str) -> list[Fact]:
    path = Path(__file__).parents[1] / family / "constants.txt"
    facts = []
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        text = " ".join(line.split("#")[0].split())
        match = re.fullmatch(rf"(\w+) (?:({NUMBER})|(\w+))(?: ({NUMBER}))?(?: as (\w+))?", text)
        if match:
            name, value, symbol, fortran, standard = match.groups()
            facts.append(Fact(name, symbol or _as_int(value), _as_int(fortran) if fortran else None,
                              standard or name))
        elif text:
            raise TableError(f"{path}:{number}: expected NAME VALUE [FORTRAN] [as STANDARD]")
    return facts


def handle_kinds(header: str) -> dict[str, str]:
    """The kind of each predefined handle of mpi.h."""
    return {name: c_type.lower()
            for name, c_type in re.findall(r"#define (\w+) \(\(MPI_(\w+)\)0x", header)
            if c_type.lower() in OBJECT_SIZES}


def kind_constant(kind: Kind) -> str:
    """Its member of enum ompi_kind, or of enum ompi_x_kind."""
    return ("OMPI_" if kind.name in OBJECT_SIZES else "OMPI_X_") + kind.name.upper()


def field_of(constant: str) -> str:
    """Its field of struct ompi_x_constants."""
    return constant[len("MPI_"):].lower()


def _constants(table: Table) -> list[str]:
    limits = {each.sizes.get("limit", "") for call in table.calls() for each in call.parameters}
    return [*ADDRESSES, *OTHER_CONSTANTS, *sorted(each for each in limits if each[:4] == "MPI_")]


def _named_kinds(table: Table) -> list[Kind]:
    return [kind for kind in table.kinds.values() if kind.values]


def write_kinds(table: Table) -> str:
    return "\n".join([
        notice("the table in ompi/api") + "#ifndef OMPI_BINDINGS_TRANSLATE_KINDS_H",
        "#define OMPI_BINDINGS_TRANSLATE_KINDS_H", "", "#include <stdint.h>", "",
        "enum ompi_x_kind {", *(f"    {kind_constant(kind)}," for kind in _named_kinds(table)),
        "    OMPI_X_KINDS", "};", "", "struct ompi_x_constants {",
        *(f"    intptr_t {field_of(name)};" for name in _constants(table)), "};", "", "#endif", ""])


def _rows(kind: Kind, facts: list[Fact]) -> list[str]:
    """A value that only Fortran has is accepted from C too."""
    chosen = [each for each in facts
              if any(fnmatchcase(each.standard, pattern) for pattern in kind.values)]
    return ([f"{{{each.value}, {each.standard}}}" for each in chosen]
            + [f"{{{each.fortran}, {each.standard}}}" for each in chosen
               if each.fortran is not None])


def write_facts(table: Table, header: str, family: str) -> str:
    """A constant that mpi.h lacks is left out; one that the family lacks keeps its value."""
    known = set(re.findall(r"\bMPIX?_[A-Z0-9_]+\b", header))
    facts = [each for each in read_facts(family) if each.standard in known]
    kinds = handle_kinds(header)
    handles = [each for each in facts if each.standard in kinds]
    lines = [notice(f"ompi/bindings/{family}/constants.txt")
             + '#include "ompi/bindings/translate/family.h"',
             '#include "ompi/datatype/nonstandard.h"', ""]
    lines += [f"OPAL_API _Alignas(32) char {each.value}[{OBJECT_SIZES[kinds[each.standard]]}];"
              for each in handles if isinstance(each.value, str)]
    lines += ["", "static const struct ompi_x_predefined handles[] = {"]
    lines += [f"    {{OMPI_{kinds[each.standard].upper()}, {each.in_fortran}, "
              f"(void *){each.value}, {each.standard}}}," for each in handles]
    lines += ["};", ""]
    rows = {kind: _rows(kind, facts) for kind in _named_kinds(table) if _rows(kind, facts)}
    for kind in rows:
        lines += [f"static const struct ompi_x_value {kind.name}_values[] = {{",
                  *(f"    {row}," for row in rows[kind]), "};", ""]
    values = {each.name: each.value for each in facts}
    lines += ["const struct ompi_x_facts ompi_x_facts = {"]
    lines += [f"    .constants.{field_of(name)} = {values.get(name, f'(intptr_t){name}')},"
              for name in _constants(table)]
    lines += [f"    .values[{kind_constant(kind)}] = {{{len(rows[kind])}, {kind.name}_values}},"
              for kind in rows]
    return "\n".join([*lines, f"    .handle_count = {len(handles)},", "    .handles = handles,",
                      "};", ""])
