"""Fortran's constants: those of mpi.h.in, a few of its own, and the sentinels."""
from __future__ import annotations

import re
from dataclasses import dataclass

from fortran.procedures import integer_type


@dataclass(frozen=True)
class Constant:
    name: str
    value: int
    c_type: str = "int"

    @property
    def is_handle(self) -> bool:
        return self.c_type not in ("int", "MPI_Offset")

    @property
    def integer_type(self) -> str:
        return integer_type(self.c_type)


KINDS = [Constant("MPI_INTEGER_KIND", 4), Constant("MPI_ADDRESS_KIND", 8),
         Constant("MPI_COUNT_KIND", 8), Constant("MPI_OFFSET_KIND", 8)]


@dataclass(frozen=True)
class Sentinel:
    """A variable in a common block of its own, which the library defines with the same size."""

    name: str
    type: str = "integer"
    shape: str = ""

    @property
    def block(self) -> str:
        return "weft_" + self.name[len("MPI_"):].lower()


SHARED_SENTINELS = [
    Sentinel("MPI_BOTTOM"), Sentinel("MPI_IN_PLACE"), Sentinel("MPI_BUFFER_AUTOMATIC"),
    Sentinel("MPI_ERRCODES_IGNORE", shape="(1)"), Sentinel("MPI_UNWEIGHTED", shape="(1)"),
    Sentinel("MPI_WEIGHTS_EMPTY", shape="(1)"), Sentinel("MPI_ARGV_NULL", "character", "(1)"),
    Sentinel("MPI_ARGVS_NULL", "character", "(1, 1)")]
INTEGER_STATUS_SENTINELS = [Sentinel("MPI_STATUS_IGNORE", shape="(MPI_STATUS_SIZE)"),
                            Sentinel("MPI_STATUSES_IGNORE", shape="(MPI_STATUS_SIZE, 1)")]
TYPED_STATUS_SENTINELS = [Sentinel("MPI_STATUS_IGNORE", "type(MPI_Status)"),
                          Sentinel("MPI_STATUSES_IGNORE", "type(MPI_Status)", "(1)")]

NUMBER = r"(-?(?:0x[0-9a-f]+|\d+))"


def read_constants(header: str) -> list[Constant]:
    """All numbers and handles of mpi.h.in that Fortran has too."""
    found: dict[str, Constant] = {}
    for name, number in re.findall(rf"\b(MPIX?_[A-Z0-9_]+)(?: =)? {NUMBER}(?=[,\s])", header):
        found[name] = Constant(name, int(number, 0))
    for name, c_type, number in re.findall(rf"#define (\w+) \(\((MPI_\w+)\){NUMBER}\)", header):
        found[name] = Constant(name, int(number, 0), c_type)
    for name, original in re.findall(r"#define (MPI_\w+) (MPI_\w+)\n", header):
        found[name] = Constant(name, found[original].value, found[original].c_type)

    constants = [Constant("MPI_STATUS_SIZE", found["MPI_F_STATUS_SIZE"].value)]
    constants += [Constant(f"MPI_{field}", found[f"MPI_F_{field}"].value + 1)
                  for field in ("SOURCE", "TAG", "ERROR")]
    for each in found.values():
        if each.name.startswith("MPI_MAX_"):  # C's limits count a NUL
            constants.append(Constant(each.name, each.value - 1))
        elif not each.name.startswith(("MPI_T_", "MPI_F_")):
            constants.append(each)
    return constants
