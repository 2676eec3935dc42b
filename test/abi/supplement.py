#!/usr/bin/env python3
"""usage: supplement.py FAMILY WEFT_PREFIX COMPILER...

Writes a header that adds to another library's mpi.h what its version of MPI lacks, so that our
tests compile with it. The calls are weak, since its library lacks them too.
"""
from __future__ import annotations

import re
import sys
from pathlib import Path

from package import Package


def constants(package: Package) -> list[str]:
    """With the value of the family's later versions, or else with the standard ABI's."""
    lines = []
    for name, value in package.standard_values.items():
        if package.has_constant(name):
            continue
        cast = re.match(r"\((\(.*?\))", value)
        own = package.facts.get(name, [""])[0]
        if own.startswith("ompi_"):
            if own not in package.names:
                lines.append(f"extern char {own}[] __attribute__((weak));")
            own = f"&{own}"
        elif not own and "0x" in value:  # what Weft gives for a handle that the family lacks
            own = f"(intptr_t)(int)(0x80000000 | {value.split(')')[1]})"
        lines += [f"#undef {name}",
                  f"#define {name} ({cast[1] if cast and own else ''}{own or value})"]
    return lines


def types(package: Package) -> list[str]:
    text = re.sub(r"(?s)/\*.*?\*/", "", package.weft_header)
    definitions = re.findall(r"(?m)^typedef (?:enum \w+ \{[^}]*\} \w+|[^;{]*);",
                             text.partition("WEFT_ADVICE")[0])
    lines = []
    for definition in definitions:
        name = re.search(r"(\w+)(?:\(|;)", definition)
        if name and name[1] not in package.names:
            lines.append(f"typedef int {name[1]};" if "{" in definition else definition)
    return lines


def main() -> None:
    package = Package(sys.argv[1], Path(sys.argv[2]), tuple(sys.argv[3:]))
    calls = [f"__attribute__((weak)) {prototype}"
             for name, prototype in package.weft_prototypes.items() if name not in package.names]
    print(package.includes, "#include <stdint.h>",
          *types(package), *constants(package), *calls, sep="\n")


if __name__ == "__main__":
    main()
