"""The entry points for C that all families share.

A parameter that needs translating is called x_NAME. The entry point makes a variable NAME of it, as
the standard ABI has it, and then goes on as the standard ABI's entry point does. The helpers that
the code calls are in handle.h, value.h and callback.h.
"""
from __future__ import annotations

import re
from functools import partial
from typing import Iterator

import bodies
import c_binding
from c_text import declare, is_pointer, join_type, notice, wrap
from table import Function, Kind, Parameter, Table, TableError
from translate.facts import ADDRESSES, OBJECT_SIZES, field_of, kind_constant

STATUS_KINDS = ("status", "fortran_status", "f08_status")


def is_handle(kind: Kind) -> bool:
    return kind.name in OBJECT_SIZES


def _constant(name: str) -> str:
    return f"ompi_x_facts.constants.{field_of(name)}"


class Translation:
    """The parameters of one entry point, and the statements around the call of its body."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.parameters = {each.name: each for each in function.parameters}
        self.before: list[str] = []
        self.after: list[str] = []
        self.on_success: list[str] = []
        self.copies: list[str] = []
        # A call that is given a status only moves its fields, which so keep the family's values.
        self.is_given_status = any(each.kind.name in STATUS_KINDS and each.direction != "out"
                                   for each in function.parameters)
        # Arrays come last, since their lengths depend on other parameters.
        own = {each.name: self._translate(each)
               for each in sorted(function.parameters, key=lambda each: bool(each.length))}
        self.declarations = [own[each.name] or declare(each, function.is_large)
                             for each in function.parameters] or ["void"]

    def _size(self, size: str) -> str:
        match = re.fullmatch(r"(\w+)\((\w+)\)", size)
        if not match:
            return f"({size} ? *{size} : 0)" if is_pointer(self.parameters[size]) else size
        if match[1] == "sum":
            return f"ompi_x_sum({match[2]}, {self._length(self.parameters[match[2]])})"
        return f"ompi_foreign_shape({match[2]}).{match[1]}"

    def _length(self, parameter: Parameter) -> str:
        """0 where this rank's call ignores the array."""
        size = self._size(str(parameter.length))
        if "root" in parameter.flags:
            return f"ompi_foreign_is_root(root, comm) ? {size} : 0"
        if "unless" in parameter.sizes:
            return f"{parameter.sizes['unless']} == MPI_IN_PLACE ? 0 : {size}"
        return size

    def _define(self, parameter: Parameter, value: str) -> None:
        variable = re.sub(r"(\w+)\[\]", r"*\1", declare(parameter, self.function.is_large))
        self.before.append(f"{variable} = {value};")

    def _own(self, parameter: Parameter) -> str:
        return re.sub(rf"\b{parameter.name}\b", f"x_{parameter.name}",
                      declare(parameter, self.function.is_large))

    def _opaque(self, parameter: Parameter) -> str:
        return f"{'const ' if parameter.direction == 'in' else ''}void *x_{parameter.name}"

    def _translate(self, parameter: Parameter) -> str | None:
        """Gives its declaration, if that is not the standard ABI's."""
        name, kind = parameter.name, parameter.kind
        if is_handle(kind):
            return self._handles(parameter) if parameter.length else self._handle(parameter)
        if kind.name in STATUS_KINDS:
            return self._status(parameter)
        if kind.values and not self.is_given_status:
            return self._values(parameter) if parameter.length else self._value(parameter)
        if parameter.sizes.get("limit", "").startswith("MPI_"):
            return self._text(parameter)
        if "MPI_DISPLACEMENT_CURRENT" in parameter.special_values:
            self._define(parameter, f"ompi_x_take_displacement(x_{name})")
            return self._own(parameter)
        if kind.name == "attribute_result":
            keyval = next(each.name for each in self.parameters.values()
                          if each.kind.name == "keyval")
            self.on_success += ["if (*flag)", f"    ompi_x_give_attribute({keyval}, c_{name});"]
        elif kind.name == "type_argument":
            self.on_success.append(f"ompi_x_give_contents(datatype, {name});")
        elif kind.name == "pointer" and "MPI_BUFFER_AUTOMATIC" in parameter.special_values:
            self.on_success.append(f"ompi_x_give_buffer({name});")
        else:
            return self._address(parameter)
        return None

    def _address(self, parameter: Parameter) -> str | None:
        """MPI_IN_PLACE is swapped in every buffer, so that the body can refuse it."""
        specials = ["MPI_IN_PLACE"] if parameter.kind.name == "buffer" else [
            each for each in parameter.special_values if each in ADDRESSES]
        value = f"x_{parameter.name}"
        for each in specials:
            value = f"ompi_x_swap({value}, {_constant(each)}, {each})"
        if not specials:
            return None
        self._define(parameter, value)
        return self._own(parameter)

    def _variable(self, parameter: Parameter, initial: str, store: str) -> None:
        """For one value that the body may write."""
        name, c_type = parameter.name, parameter.kind.c_type
        old_type = c_type if is_handle(parameter.kind) else "int"
        self.before += [f"const {old_type} old_{name} = {initial};",
                        f"{c_type} new_{name} = old_{name};"]
        self._define(parameter, f"x_{name} ? &new_{name} : NULL")
        self.after.append(
            f"{store}({kind_constant(parameter.kind)}, x_{name}, new_{name}, old_{name});")

    def _handle(self, parameter: Parameter) -> str:
        name, kind = parameter.name, kind_constant(parameter.kind)
        if parameter.direction == "in":
            self._define(parameter, f"ompi_x_take({kind}, x_{name})")
            return f"ompi_x_handle x_{name}"
        initial = "NULL" if parameter.direction == "out" else f"ompi_x_load({kind}, x_{name})"
        self._variable(parameter, initial, "ompi_x_store")
        return self._opaque(parameter)

    def _copy(self, parameter: Parameter) -> str:
        copy = f"copy_{parameter.name}"
        self.before.append(f"struct ompi_x_copy {copy};")
        self.copies.append(copy)
        return f"&{copy}, {kind_constant(parameter.kind)}, x_{parameter.name}"

    def _handles(self, parameter: Parameter) -> str:
        """Bodies read arrays of requests in place; see struct ompi_array_format."""
        if parameter.kind.name == "request":
            self._define(parameter, f"x_{parameter.name}")
            return self._opaque(parameter)
        arguments, is_result = self._copy(parameter), parameter.direction == "out"
        self._define(parameter, f"ompi_x_take_handles({arguments},\n"
                                f"    {self._length(parameter)}, {str(is_result).lower()})")
        if parameter.direction != "in":
            self.after.append(f"ompi_x_give_handles({arguments});")
        return self._opaque(parameter)

    def _value(self, parameter: Parameter) -> str | None:
        name, kind = parameter.name, kind_constant(parameter.kind)
        if parameter.direction == "in":
            self._define(parameter, f"ompi_x_take_value({kind}, x_{name})")
        elif parameter.kind.name == "rank" and not parameter.special_values:
            return None
        else:
            self._variable(parameter, "OMPI_UNWRITTEN" if parameter.direction == "out" else
                           f"x_{name} ? ompi_x_take_value({kind}, *x_{name}) : 0",
                           "ompi_x_store_value")
        return self._own(parameter)

    def _values(self, parameter: Parameter) -> str | None:
        """Only a body knows how many error codes it gives; see struct ompi_array_format."""
        kind = parameter.kind.name
        if kind == "error_code" or (kind == "rank" and not parameter.special_values):
            return None
        if parameter.direction == "in":
            self._define(parameter, f"ompi_x_take_values({self._copy(parameter)},\n"
                                    f"    {self._length(parameter)})")
            return self._own(parameter)
        if kind != "rank":
            raise TableError(f"{self.function.name}: cannot translate a result of {kind}s")
        self.on_success.append(f"ompi_x_give_ranks({parameter.name}, {self._length(parameter)});")
        return None

    def _status(self, parameter: Parameter) -> str:
        name = parameter.name
        if parameter.length:
            self._define(parameter, f"ompi_x_status_room(x_{name}, x_{name})")
        elif not self.is_given_status:
            self._define(parameter, f"ompi_x_status_room(x_{name}, &OMPI_STATUS_UNWRITTEN)")
            self.after.append(f"ompi_x_give_status(x_{name}, {name});")
        else:
            self._define(parameter, f"(void *)ompi_x_unpack_status(x_{name}, &(MPI_Status){{0}})")
            if parameter.direction != "in":
                self.on_success.append(f"ompi_x_pack_status(x_{name}, (MPI_Status *){name});")
        return self._opaque(parameter)

    def _text(self, parameter: Parameter) -> str:
        name, limit = parameter.name, parameter.sizes["limit"]
        length = "resultlen" if "resultlen" in self.parameters else "NULL"
        self.before.append(f"char room_{name}[{limit}];")
        self._define(parameter, f"x_{name} ? room_{name} : NULL")
        self.on_success.append(
            f"ompi_x_give_text(x_{name}, {_constant(limit)}, room_{name}, {length});")
        return self._own(parameter)


def _indent(lines: list[str], depth: int = 1) -> list[str]:
    return ["    " * depth + line for each in lines for line in each.splitlines()]


def _handle_conversion(function: Function) -> str | None:
    """The statement of a call such as MPI_Comm_c2f, whose integers are not the standard ABI's."""
    result, body = function.call.returns, function.call.body
    if not result or body not in ("ompi_handle_to_int", "ompi_handle_from_int"):
        return None
    given = function.parameters[0]
    if is_handle(result):
        return f"    return ompi_x_f2c({kind_constant(result)}, {given.name});"
    return f"    return ompi_x_c2f({kind_constant(given.kind)}, x_{given.name});"


def _statements(function: Function, translation: Translation, body: c_binding.Body) -> list[str]:
    call, conversion = function.call, _handle_conversion(function)
    if conversion:
        return [conversion]
    if call.returns and call.returns.name != "tool_code":
        return [c_binding.call_body(function, "    return ")]
    lines = [*_indent(translation.before), *c_binding.conversions(function, "ompi_x_")]
    if "refuse" in call.properties:
        lines += [f"    (void){each.name};" for each in function.parameters]
    lines += [c_binding.call_body(function, "    const int outcome = ")] if call.returns \
        else c_binding.run_body(function, body)
    if translation.on_success:
        lines += ["    if (outcome == MPI_SUCCESS) {", *_indent(translation.on_success, 2), "    }"]
    lines += _indent(translation.after)
    lines += [f"    ompi_x_release(&{copy});" for copy in translation.copies]
    if call.returns or call.lock == "tool":
        return [*lines, "    return ompi_x_give_error(outcome);"]
    # Without memory for a copy, the body has complained of a NULL.
    code = "".join(f"{copy}.lacks_memory ? ompi_no_memory() : " for copy in translation.copies)
    return [*lines, "    if (opal_unlikely(outcome != MPI_SUCCESS))",
            wrap("        return ompi_x_raise",
                 [f'"{function.name}"', c_binding.subject(function), code + "outcome"], ";"),
            "    return MPI_SUCCESS;"]


def _head(function: Function, prefix: str) -> str:
    result = function.call.returns
    return join_type("ompi_x_handle" if result and is_handle(result)
                     else bodies.return_type(function.call), prefix + function.name)


def early_names(function: Function) -> list[str]:
    """Those that a family gave it before the standard did."""
    if function.form == "persistent" and not function.is_large:
        return [function.name.replace("MPI_", "MPIX_")]
    if function.name.startswith("MPI_Remove_error_"):
        return [function.name.replace("MPI_Remove", "MPIX_Delete")]
    return []


def _functions(table: Table) -> Iterator[Function]:
    for call in table.calls():
        yield from table.functions(call)


def _is_hot(table: Table, function: Function) -> bool:
    """Whether it is worth the time to compile it well."""
    return not _handle_conversion(function) and c_binding.is_hot(table, function)


def write(table: Table, is_hot: bool) -> str:
    functions = [each for each in _functions(table) if _is_hot(table, each) == is_hot]
    inlined = {table.owner_of(each.call.body).properties.get("inline") for each in functions}
    headers = ["ompi/bindings/translate/generated/calls.h", "ompi/bindings/c/foreign.h",
               "ompi/api/observed.h", *sorted(filter(None, inlined))]
    lines = [notice("the table in ompi/api") + ("" if is_hot else "#define OMPI_X_COLD"),
             *(f'#include "{header}"' for header in headers)]
    for function in functions:
        translation = Translation(function)
        lines += ["", *c_binding.define(table, function, _head(function, "P"),
                                        translation.declarations,
                                        partial(_statements, function, translation))]
        early = [prefix + name for name in early_names(function) for prefix in ("", "P")]
        lines += [f"OMPI_X_ALIAS({name}, P{function.name});" for name in (function.name, *early)]
    return "\n".join(lines) + "\n"


def write_header(table: Table) -> str:
    """The entry points, and the bodies of the extensions, which are the table's last section."""
    lines = [notice("the table in ompi/api") + "#ifndef OMPI_BINDINGS_TRANSLATE_CALLS_H",
             "#define OMPI_BINDINGS_TRANSLATE_CALLS_H", "", "#define WEFT_WITHOUT_CALLS",
             '#include "ompi/bindings/translate/callback.h"', ""]
    lines += bodies.declarations(table, table.sections[-1]) + [""]
    for function in _functions(table):
        lines += [wrap(f"OPAL_API {_head(function, 'P')}", Translation(function).declarations, ";"),
                  f"OPAL_API __typeof__(P{function.name}) {function.name};"]
    return "\n".join([*lines, "", "#endif", ""])
