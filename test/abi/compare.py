#!/usr/bin/env python3
"""usage: compare.py FAMILY WEFT_PREFIX COMPILER...

Compares Weft's libraries of a family with the headers and libraries of one of its real packages.
Prints what it has compared, and fails if anything differs.
"""
from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

from package import Package, output_of

# Constants that are not numbers of ours: fields, variables, callbacks and facts of the header.
NOT_NUMBERS = re.compile(r"MPI_(SOURCE|TAG|ERROR|(SUB)?VERSION|F(08)?_\w+|\w+_FN(_NULL(_C)?)?)")
# The real library has a variable for these, and so have we.
MPICH_VARIABLES = {"MPI_UNWEIGHTED", "MPI_WEIGHTS_EMPTY", "MPI_T_PVAR_ALL_HANDLES"}
SYNONYMS = {"MPI_LONG_LONG_INT": "MPI_LONG_LONG", "MPI_C_COMPLEX": "MPI_C_FLOAT_COMPLEX"}

# The public symbols that Weft does without.
ABSENT = re.compile(
    r"P?MPIX_(Grequest_|Async_|Stream_|Threadcomm_|St\w+_progress_thread|Type_iov|Info_set_hex"
    r"|Comm_get_stream|Comm_test_threadcomm|Request_is_complete|\w+_enqueue|\w+_x$)\w*"
    r"|P?MPI_Session_set_info|OMPI_Affinity_str|P?QMPI_\w+")
IN_FORTRAN = re.compile(r"p?mpi\w*[^_]_|__mpi\w+_MOD_\w+|ompi_f08_mpi_\w+|MPIR_F08_\w+")
# The same calls, and what only the library's own Fortran uses.
ABSENT_IN_FORTRAN = re.compile(
    r"(?i)stream|threadcomm|_enqueue|progress_thread|info_set_hex|request_is_complete"
    r"|session_set_info|mpixr?_query|mpixr?_gpu|mpi_c_interface|iso_c_binding|mpirinitc"
    r"|_(c2f|f2c|c2f08|f082c)$|_assign_|^pmpi\w*_fn_|ineighbor_alltoallv_init")


def run_program(package: Package, statements: list[str]) -> str:
    source = ("#include <stddef.h>\n#include <stdio.h>\n"
              "int main(void) {\n" + "\n".join(statements) + "\n}\n")
    output_of(*package.command(source, "-o", "compare"))
    return output_of("./compare")


def compare_constants(package: Package) -> list[str]:
    """One that we have not recorded must have the standard ABI's value."""
    standard = package.standard_values
    statements = []
    for name in sorted({*standard, *package.facts}):
        if (not package.has_constant(name) or NOT_NUMBERS.fullmatch(name)
                or (package.family == "mpich" and name in MPICH_VARIABLES)):
            continue
        own = package.facts.get(SYNONYMS.get(name, name), [standard.get(name, "")])[0]
        value = f"&{own}" if own.startswith("ompi_") else own
        width = "int" if own.startswith("0x") else "long"
        statements.append(f'if (({width})({name}) != ({width})({value})) puts("{name} differs");')
    print(len(statements), "constants")
    return run_program(package, statements).splitlines()


def compare_fortran_constants(package: Package) -> list[str]:
    """Fortran has lengths of its own, which reach us with each string."""
    shared = {name: package.facts[name][-1] for name in package.fortran_values
              if name in package.facts and not re.match(r"MPI_(MAX_|(SUB)?VERSION)", name)
              and package.fortran_values[name] != 0xc000000}
    print(len(shared), "constants of Fortran")
    return [f"{name} differs in Fortran" for name, own in shared.items()
            if (int(own, 0) - package.fortran_values[name]) % 2**32]


def compare_types(package: Package) -> list[str]:
    """translation.c checks the private part of a status."""
    is_mpich = package.family == "mpich"
    sizes = {"MPI_Aint": 8, "MPI_Count": 8, "MPI_Offset": 8, "MPI_Fint": 4, "MPI_File": 8,
             "MPI_T_enum": 8, "MPI_Status": 20 if is_mpich else 24,
             "MPI_F08_status": 20 if is_mpich else 24}
    sizes |= {f"MPI_{kind}": 4 if is_mpich else 8 for kind in (
        "Comm", "Datatype", "Errhandler", "Group", "Info", "Message", "Op", "Request", "Session",
        "Win")}
    expected = {f"sizeof({name})": size for name, size in sizes.items() if name in package.names}
    expected |= {f"offsetof(MPI_Status, MPI_{field})": 4 * place + (8 if is_mpich else 0)
                 for place, field in enumerate(("SOURCE", "TAG", "ERROR"))}
    print(len(expected), "sizes and offsets")
    return run_program(package, [f'if ({what} != {value}) puts("{what} differs");'
                                 for what, value in expected.items()]).splitlines()


def compare_signatures(package: Package) -> list[str]:
    """C lets a function be declared twice only with the same type; `const` changes no ABI."""
    again = [prototype for name, prototype in package.weft_prototypes.items()
             if name in package.names and name not in package.macros]
    print(len(again), "signatures")
    result = subprocess.run(package.command("\n".join(again), "-Dconst=", "-fsyntax-only"),
                            text=True, stderr=subprocess.PIPE)
    return re.findall(r"error: (.*)", result.stderr)


def symbols_of(library: Path) -> dict[str, int]:
    """With the size of each variable."""
    rows = [line.split() for line in output_of("nm", "-DS", "--defined-only", library).splitlines()]
    return {row[3]: int(row[1], 16) if row[2] in "BDRV" else 0 for row in rows if len(row) == 4}


def real_library(package: Package) -> Path:
    run_program(package, ["int major, minor;", "MPI_Get_version(&major, &minor);"])
    return Path(re.findall(r"libmpi(?:ch)?\.so\.\d+ => (\S+)", output_of("ldd", "./compare"))[0])


def compare_sizes(public: dict[str, int], ours: dict[str, int]) -> list[str]:
    return [f"{name} is missing" if name not in ours else f"{name} has another size"
            for name, size in public.items() if ours.get(name) != size]


def compare_symbols(package: Package) -> list[str]:
    """Public is what the headers name."""
    library = real_library(package)
    public = {name: size for name, size in symbols_of(library).items()
              if name in package.names and not ABSENT.fullmatch(name)
              and not re.fullmatch(r"MPI_\w+_FN(_NULL)?", name)}  # macros in C
    print(len(public), "symbols")
    return compare_sizes(public, symbols_of(package.folder / library.name))


def first_ints(library: Path, names: list[str]) -> list[str]:
    """In a process of its own, since the two libraries have one soname."""
    script = ("import ctypes, sys\nlibrary = ctypes.CDLL(sys.argv[1])\n"
              "for name in sys.argv[2:]: print(ctypes.c_int.in_dll(library, name).value)")
    return output_of(sys.executable, "-c", script, library, *names).split()


def compare_fortran_symbols(package: Package) -> list[str]:
    """Public is what gfortran makes a program import. Its constants must hold the same values."""
    library = real_library(package)
    siblings = [each for each in package.folder.iterdir()
                if re.search("fort|mpifh|usempi", each.name)
                and (library.parent / each.name).exists()]
    faults, total = [], 0
    for ours in siblings:
        real = library.parent / ours.name
        public = {name: size for name, size in symbols_of(real).items()
                  if IN_FORTRAN.fullmatch(name) and not ABSENT_IN_FORTRAN.search(name)}
        total += len(public)
        known = symbols_of(ours) | symbols_of(package.folder / library.name)
        faults += compare_sizes(public, known)
        constants = [name for name, size in public.items() if size and name in known
                     and re.search("types_MOD|constants_MOD|ompi_f08", name) and "link" not in name]
        faults += [f"{name} has another value" for name, theirs, own
                   in zip(constants, first_ints(real, constants), first_ints(ours, constants))
                   if theirs not in (own, str(0xc000000))]
    print(total, "symbols of Fortran")
    return faults


def main() -> None:
    package = Package(sys.argv[1], Path(sys.argv[2]), tuple(sys.argv[3:]))
    faults = [fault for compare in (compare_constants, compare_fortran_constants, compare_types,
                                    compare_signatures, compare_symbols, compare_fortran_symbols)
              for fault in compare(package)]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
