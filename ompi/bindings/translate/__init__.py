"""The libraries with the ABIs of MPICH and Open MPI. README.md says how they fit together."""
from __future__ import annotations

from pathlib import Path

from table import Table, TableError
from translate import entries, facts, fortran_modules, fortran_wrappers

FOLDERS = ("translate", *facts.FAMILIES)
EXTENSIONS = Path(__file__).parent / "extensions.api"
NONSTANDARD = Path(__file__).parents[2] / "datatype/nonstandard.h"


def folder_of(name: str) -> str | None:
    """The folder of a file that this package writes, as FOLDER/generated/FILE."""
    folder = Path(name).parent.parent.name
    return folder if folder in FOLDERS else None


def write(name: str, table: Table, header: str) -> str:
    folder, file = folder_of(name), Path(name).name
    header += NONSTANDARD.read_text(encoding="utf-8")
    if folder in facts.FAMILIES and file == "facts.c":
        return facts.write_facts(table, header, folder)
    if folder in facts.FAMILIES and file == "modules.c":
        return fortran_modules.write(header, folder)
    if file == "wrappers.c":
        return fortran_wrappers.write(table)
    if file == "kinds.h":
        return facts.write_kinds(table)
    if file == "calls.h":
        return entries.write_header(table)
    if file in ("hot.c", "cold.c"):
        return entries.write(table, is_hot=file == "hot.c")
    raise TableError(f"nothing in the table makes {name}")
