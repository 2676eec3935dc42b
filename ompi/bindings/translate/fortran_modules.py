"""What a family's Fortran modules define themselves, under the names that gfortran gives it."""
from __future__ import annotations

from dataclasses import dataclass, field
from typing import Iterable

from c_text import notice
from translate.facts import OBJECT_SIZES, handle_kinds, read_facts

HEAD = '#include "ompi/bindings/translate/module.h"\n'

# Other names for a handle.
SYNONYMS = {"MPI_LONG_LONG": ["MPI_LONG_LONG_INT"], "MPI_C_FLOAT_COMPLEX": ["MPI_C_COMPLEX"],
            "MPI_CXX_FLOAT_COMPLEX": ["MPI_CXX_COMPLEX"]}


@dataclass
class Modules:
    """In the patterns, {} stands for a kind of handle or for a constant."""

    with_types: list[str]
    constants: list[str]
    equal: list[str]
    differ: list[str]
    status_size: int
    # The procedures for which module.h has a function, by that function.
    procedures: dict[str, list[str]] = field(default_factory=dict)

    def add_sizeofs(self, pattern: str, sizes: dict[str, int], shapes: Iterable[str]) -> None:
        for shape in shapes:
            for name, size in sizes.items():
                self.procedures.setdefault(f"give_{size}", []).append(pattern.format(name, shape))


def _mpich() -> Modules:
    old, new = "__mpi_constants_MOD_", "__mpi_f08_types_MOD_"
    modules = Modules(
        with_types=["mpi_constants", "mpi_f08_types"],
        constants=["__mpi_f08_compile_constants_MOD_{}"],
        equal=[old + "{}eq", *(new + "mpi_{}_" + each for each in ("eq", "f08_eq_f", "f_eq_f08"))],
        differ=[old + "{}neq",
                *(new + "mpi_{}_" + each for each in ("neq", "f08_neq_f", "f_neq_f08"))],
        status_size=20)
    modules.procedures = {
        "do_nothing": ["mpirinitf_", "mpi_f_sync_reg_", "pmpi_f_sync_reg_",
                       "mpi_f_sync_reg_f08ts_", "pmpir_f_sync_reg_f08ts_"],
        "copy_status": [f"{new}{prefix}mpi_status_{each}" for prefix in ("", "p")
                        for each in ("f2f08", "f082f")],
        "give_element_size": [f"{new}mpi_sizeof_{each}" for each in (
            "character", "logical", "xint8", "xint16", "xint32", "xint64", "xreal32", "xreal64",
            "xreal128", "xcomplex32", "xcomplex64", "xcomplex128")]}
    modules.add_sizeofs("__mpi_sizeofs_MOD_mpi_sizeof_{}{}", {
        "ch": 1, "ch1": 1, "i1": 1, "i2": 2, "i": 4, "i4": 4, "l": 4, "l4": 4, "r": 4, "r4": 4,
        "i8": 8, "d": 8, "r8": 8, "cx": 8, "cx8": 8, "cx16": 16}, ("", "v"))
    return modules


def _open_mpi() -> Modules:
    """Version 5 moved the types from mpi_f08_types to mpi_types."""
    homes = ["mpi_f08_types", "mpi_types"]
    modules = Modules(
        with_types=homes, constants=["__mpi_f08_types_MOD_{}", "ompi_f08_{}"],
        equal=[f"__{home}_MOD_ompi_{{}}_op_eq" for home in homes],
        differ=[f"__{home}_MOD_ompi_{{}}_op_ne" for home in homes], status_size=24)
    modules.procedures = {"do_nothing": [f"{prefix}mpi_f_sync_reg{end}" for prefix in ("", "p")
                                         for end in ("_", "_f08_")]}
    sizes = {"character": 1, "logical": 4, **{f"int{bits}": bits // 8 for bits in (8, 16, 32, 64)},
             **{f"real{bits}": bits // 8 for bits in (32, 64, 128)},
             **{f"complex{bits}": bits // 4 for bits in (32, 64, 128)}}
    for prefix in ("", "p"):
        modules.add_sizeofs(prefix + "mpi_sizeof_{}_{}_", sizes,
                            ["scalar", *(f"r{rank}" for rank in range(1, 16))])
    return modules


def _type_hash(name: str) -> int:
    """gfortran's, for its tables of virtual procedures."""
    value = 0
    for letter in name:
        value = (value * 65599 + ord(letter)) % 2**32
    return value % 10**8


def write(header: str, family: str) -> str:
    modules = {"mpich": _mpich, "openmpi": _open_mpi}[family]()
    kinds = handle_kinds(header)
    lines = [notice("fortran_modules.py") + HEAD]
    for fact in read_facts(family):
        # Open MPI 4 has MPI_INT8_T as ompi_f08_mpi_int8.
        names = {fact.name, fact.name.removesuffix("_T"), *SYNONYMS.get(fact.name, [])}
        lines += [f"OPAL_API const int {pattern.format(name.lower())} = {fact.in_fortran};"
                  for name in sorted(names) for pattern in modules.constants
                  if fact.standard in kinds]
    for module in modules.with_types:
        for kind in [*OBJECT_SIZES, "status"]:
            name = f"{module}_Mpi_{kind}"
            size = modules.status_size if kind == "status" else 4
            lines.append(f"OMPI_X_DERIVED_TYPE({module}, {name}, {_type_hash(name)}, {size});")
    procedures = {function: [each.format(kind) for each in patterns for kind in OBJECT_SIZES]
                  for function, patterns in (("are_equal", modules.equal),
                                             ("differ", modules.differ))} | modules.procedures
    lines += [f"OMPI_X_ALIAS({name}, {function});"
              for function, names in procedures.items() for name in names]
    return "\n".join(lines) + "\n"
