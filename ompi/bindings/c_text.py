"""Writes pieces of C: parameters, and lists that wrap."""
from __future__ import annotations

from typing import Sequence

from table import Parameter

COLUMNS = 100


def notice(source: str) -> str:
    return f"/* Written by ompi/bindings/generate.py. Edit {source}, not this file. */\n"


def join_type(c_type: str, rest: str) -> str:
    return c_type + rest if c_type.endswith("*") else f"{c_type} {rest}"


def is_pointer(parameter: Parameter) -> bool:
    """Whether C passes the address of the parameter's type.

    The standard spells the address of a `void *` as `void *` too, to spare programs a cast.
    """
    kind = parameter.kind
    return bool(parameter.length) or kind.is_by_address or (
        parameter.direction != "in" and kind.c_type != "void *")


def declare(parameter: Parameter, is_large: bool) -> str:
    """The parameter as mpi.h has it."""
    kind = parameter.kind
    if kind.declaration:
        return kind.declaration.replace("NAME", parameter.name)
    c_type = kind.large_type if is_large else kind.c_type
    if not is_pointer(parameter):
        return join_type(c_type, parameter.name)
    if parameter.direction == "in":
        c_type = "const " + c_type
    # GCC warns when a small constant address, such as MPI_UNWEIGHTED, is passed for an array.
    has_sentinel = any(value.endswith(("_IGNORE", "_EMPTY")) for value in parameter.special_values)
    if parameter.length and not has_sentinel:
        return f"{c_type} {parameter.name}[]"
    return f"{c_type} *{parameter.name}"


def wrap(opening: str, items: Sequence[str], closing: str, columns: int = COLUMNS) -> str:
    """Gives `opening(items)closing`, with further lines aligned after the bracket."""
    pieces = [item + "," for item in items[:-1]] + [f"{''.join(items[-1:])}){closing}"]
    indent = len(opening) + 1
    lines = [f"{opening}({pieces[0]}"]
    if indent + max(map(len, pieces)) > columns:
        indent = len(opening) - len(opening.lstrip()) + 4
        lines = [f"{opening}(", " " * indent + pieces[0]]
    for piece in pieces[1:]:
        if len(lines[-1]) + 1 + len(piece) <= columns:
            lines[-1] += " " + piece
        else:
            lines.append(" " * indent + piece)
    return "\n".join(lines)
