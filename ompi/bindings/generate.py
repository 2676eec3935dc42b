#!/usr/bin/env python3
"""Writes files that come from the table of the MPI API, to standard output or in their places."""
from __future__ import annotations

import argparse
import re
import sys
from functools import lru_cache
from pathlib import Path

import bodies
import c_binding
import fortran
import man
import observers
import translate
from table import Table, TableError, read_table

SOURCE_ROOT = Path(__file__).absolute().parents[2]


@lru_cache(maxsize=None)
def table_in(folder: Path, header: str, *extensions: Path) -> Table:
    return read_table(folder, set(re.findall(r"\bMPIX?_[A-Z_]+\b", header)), extensions)


def generate(name: str, folder: Path) -> str:
    template = (SOURCE_ROOT / "include/mpi.h.in").read_text(encoding="utf-8")
    extension = (SOURCE_ROOT / "include/mpi-ext.h.in").read_text(encoding="utf-8")
    both = template + extension
    if translate.folder_of(name):
        return translate.write(name, table_in(folder, both, translate.EXTENSIONS), both)
    table = table_in(folder, both)
    if name.endswith("include/mpi.h"):
        version = (SOURCE_ROOT / "VERSION").read_text(encoding="utf-8").strip()
        return c_binding.write_header(table, template, version)
    if name.endswith("include/mpi-ext.h"):
        return c_binding.write_extension_header(table, extension)
    if name.endswith("ompi/api/bodies.h"):
        return bodies.write_header(table)
    if name.endswith("ompi/api/observed.h"):
        return observers.write_header(table)
    if name.endswith("ompi/api/observed.c"):
        return observers.write(table)
    if name.endswith("ompi/api/pages.man"):
        return man.write(table, folder)
    if Path(name).name in fortran.WRITERS:
        return fortran.WRITERS[Path(name).name](table, both)
    for section in table.sections:
        if name.endswith(f"ompi/bindings/c/generated/{section.name}.c"):
            return c_binding.write_entry_points(table, section)
    raise TableError(f"{folder}: nothing in the table makes {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="file",
                        help="include/mpi.h, include/mpi-ext.h, ompi/api/bodies.h, "
                        "ompi/api/observed.h or .c, ompi/api/pages.man, "
                        "ompi/bindings/c/generated/NAME.c for the calls of NAME.api, "
                        "a file in the folder `generated` of ompi/bindings/translate or a family, "
                        "or one of Fortran's: " + ", ".join(fortran.WRITERS))
    parser.add_argument("--table", type=Path, default=SOURCE_ROOT / "ompi/api",
                        help="the folder of the table (default: ompi/api)")
    parser.add_argument("--in-place", action="store_true",
                        help="write each to its own path; none changes unless all can be made")
    arguments = parser.parse_args()
    try:
        texts = {path: generate(str(path), arguments.table) for path in arguments.files}
        for path, text in texts.items():
            if arguments.in_place:
                path.parent.mkdir(parents=True, exist_ok=True)
                part = path.with_name(path.name + ".part")
                part.write_text(text, encoding="utf-8")
                part.replace(path)
            else:
                sys.stdout.write(text)
    except (TableError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
