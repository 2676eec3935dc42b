"""The bindings for Fortran. README.md says how they fit together."""
from __future__ import annotations

from typing import Callable

from fortran import every_call, interfaces, wrappers
from fortran.procedures import Interface
from table import Table

# What writes each file, given the table and the text of mpi.h.in.
WRITERS: dict[str, Callable[[Table, str], str]] = {
    "mpif.h": lambda table, header: interfaces.write_include_file(table, header),
    "mpi_f08_types.f90": lambda _, header: interfaces.write_types_module(header),
    "mpi.f90": lambda table, header: interfaces.write_module(table, header, Interface.MPI),
    "mpi_f08.f90": lambda table, header: interfaces.write_module(table, header, Interface.F08),
    "mpi_ext.f90":
        lambda table, header: interfaces.write_extension_module(table, header, Interface.MPI),
    "mpi_f08_ext.f90":
        lambda table, header: interfaces.write_extension_module(table, header, Interface.F08),
    "wrappers.c": lambda table, _: wrappers.write(table),
    "every_call_mpif.f90": lambda table, _: every_call.write(table, Interface.MPIF),
    "every_call_mpi.f90": lambda table, _: every_call.write(table, Interface.MPI),
    "every_call_mpi_f08.f90": lambda table, _: every_call.write(table, Interface.F08),
}
