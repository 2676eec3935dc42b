"""What another MPI library's headers say, and what Weft has recorded of its family."""
from __future__ import annotations

import re
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

SOURCE_ROOT = Path(__file__).absolute().parents[2]


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


@dataclass(frozen=True)
class Package:
    family: str
    prefix: Path  # Weft's
    wrapper: tuple[str, ...]  # the package's compiler for C

    @property
    def folder(self) -> Path:
        """That of Weft's libraries for the family."""
        return self.prefix / "lib/weft/abi" / self.family

    @property
    def includes(self) -> str:
        if self.family == "mpich":
            return "#include <mpi.h>\n"
        return "#define OMPI_OMIT_MPI1_COMPAT_DECLS 0\n#include <mpi.h>\n#include <mpi-ext.h>\n"

    def command(self, source: str, *options: str) -> list[str]:
        """What compiles `source` after the headers. It is written to the current folder."""
        Path("probe.c").write_text(self.includes + source, encoding="utf-8")
        return [self.wrapper[0], "probe.c", *self.wrapper[1:], "-w", *options]

    @cached_property
    def header(self) -> str:
        """Preprocessed, with its macros' definitions."""
        return output_of(*self.command("", "-E", "-P", "-dD"))

    @cached_property
    def fortran_values(self) -> dict[str, int]:
        files = output_of(*self.command("", "-M")).split()
        folder = next(Path(each).parent for each in files if each.endswith("/mpi.h"))
        text = "".join(each.read_text("utf-8") for each in folder.glob("mpif*.h"))
        return {name: int(value) for name, value
                in re.findall(r"(?i)parameter\s*\((\w+)\s*=\s*(-?\d+)\)", text)}

    @cached_property
    def names(self) -> set[str]:
        return set(re.findall(r"\w+", self.header))

    @cached_property
    def macros(self) -> dict[str, str]:
        return dict(re.findall(r"(?m)^#define (\w+) ?(.*)", self.header))

    @cached_property
    def weft_header(self) -> str:
        return (self.prefix / "include/mpi.h").read_text(encoding="utf-8")

    @cached_property
    def weft_prototypes(self) -> dict[str, str]:
        return {match[1]: match[0] for match in re.finditer(r"(?m)^\w+ (P?MPI_\w+)\(.*\);$",
                                                            self.weft_header)}

    @cached_property
    def standard_values(self) -> dict[str, str]:
        return dict(re.findall(r"(?m)^#define (MPI_\w+) (.*)", self.weft_header)
                    + re.findall(r"\b(MPIX?_[A-Z0-9_]+) = (-?\d+)", self.weft_header))

    def has_constant(self, name: str) -> bool:
        """A macro may stand for a complaint, or for the null handle."""
        return name in self.names and not re.search("WAS_REMOVED|MPI_DATATYPE_NULL",
                                                    self.macros.get(name, ""))

    @cached_property
    def facts(self) -> dict[str, list[str]]:
        """For each name in constants.txt: its value in C and, if that differs, in Fortran."""
        text = (SOURCE_ROOT / f"ompi/bindings/{self.family}/constants.txt").read_text("utf-8")
        rows = [re.sub(r"#.*| as .*", "", line).split() for line in text.splitlines()]
        return {row[0]: row[1:] for row in rows if row}
