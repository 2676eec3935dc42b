"""What every binding calls: the signature of each body, and the header that declares them.

A body has its call's parameters in their large form, with the values of the standard ABI.
"""
from __future__ import annotations

from c_text import declare, is_pointer, join_type, notice, wrap
from table import Call, Function, Parameter, Section, Table

# The kinds of handle whose error handler can hear of a call's failure.
HANDLER_KINDS = ("comm", "win", "file", "session")


def parameters_of(call: Call) -> list[Parameter]:
    return [each for each in call.parameters if each.kind.name != "varargs"]


def converted_parameters(function: Function) -> list[Parameter]:
    """Those that reach the body as one of the structs of arguments.h."""
    return [each for each in function.parameters if each.kind.body_type]


def subject_of(function: Function) -> Parameter | None:
    """The handle that leads to the error handler: the first that has one, or else a group."""
    given = [each for each in function.parameters if each.direction != "out" and not each.length]
    return next((each for kinds in (HANDLER_KINDS, ("group",))
                 for each in given if each.kind.name in kinds), None)


def is_counts(parameter: Parameter) -> bool:
    """Whether it points to ints in one form of its call, and to 64 bits in the other."""
    kind = parameter.kind
    return is_pointer(parameter) and kind.c_type == "int" and kind.large_type != "int"


def return_type(call: Call) -> str:
    return call.returns.c_type if call.returns else "int"


def _declare(parameter: Parameter) -> str:
    if parameter.kind.body_type:
        return f"{parameter.kind.body_type} {parameter.name}"
    if is_counts(parameter):
        return f"struct ompi_counts {parameter.name}"
    return declare(parameter, is_large=True)


def declared_parameters(call: Call) -> list[str]:
    parameters = [_declare(each) for each in parameters_of(call)]
    if call.has_forms:
        parameters.append("const struct ompi_form *form")
    if call.properties.get("large") == "told":
        parameters.append("bool is_large")
    return parameters


def signature(call: Call, closing: str) -> str:
    return wrap(join_type(return_type(call), call.body), declared_parameters(call) or ["void"],
                closing)


def declarations(table: Table, section: Section) -> list[str]:
    lines = []
    for call in section.calls:
        header = call.properties.get("inline")
        if "refuse" in call.properties:
            lines.append(f"int {call.properties['refuse']}(const char *call);")
        elif table.owner_of(call.body) is call:
            lines.append(f"/* {call.body} is in {header}. */" if header else signature(call, ";"))
    return list(dict.fromkeys(lines))


def write_header(table: Table) -> str:
    lines = [notice("the table in ompi/api") + "#ifndef OMPI_API_BODIES_H",
             "#define OMPI_API_BODIES_H", "", '#include "ompi/api/arguments.h"']
    for section in table.sections:
        lines += ["", f"/* {section.title} */", "", *declarations(table, section)]
    return "\n".join(lines + ["", "#endif", ""])
