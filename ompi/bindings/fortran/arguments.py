"""How a wrapper turns each of Fortran's arguments into C's, and the results back.

The helpers that the code calls are in convert.h, callback.h and section.h.
"""
from __future__ import annotations

import re

import bodies
from c_text import wrap
from fortran.procedures import Interface, Procedure, is_callback, is_handle, is_string
from table import Parameter

# Kinds whose argument may be a sentinel, and the helper that knows.
SENTINEL_HELPERS = {"status": "ompi_f_status", "weight": "ompi_f_weights",
                    "error_code": "ompi_f_errcodes", "buffer": "ompi_f_buffer",
                    "memory": "ompi_f_memory"}


class Conversion:
    """The statements around one call of C, and its arguments."""

    def __init__(self, procedure: Procedure) -> None:
        self.procedure = procedure
        self.parameters = {each.name: each for each in procedure.parameters}
        self.before: list[str] = []
        self.after: list[str] = []
        self.arguments: dict[str, str] = {}
        self.may_stage = False
        # Buffers come last, since a section can replace its count and its type.
        for each in sorted(procedure.parameters, key=procedure.is_descriptor):
            self.arguments[each.name] = self._convert(each)
        if bodies.converted_parameters(procedure.function):
            self.after.append("ompi_foreign_withdraw();")

    def value(self, name: str) -> str:
        """That of a scalar which the program gave."""
        return f"ompi_f_handle(*{name})" if is_handle(self.parameters[name]) else f"*{name}"

    def new_request(self) -> str:
        """The one that the C call has made."""
        return "c_request"

    def is_by_value_in_c(self, parameter: Parameter) -> bool:
        return next(each for each in self.procedure.function.parameters
                    if each.name == parameter.name).direction == "in"

    def length(self, parameter: Parameter) -> str:
        """That of an array, or 0 where this rank's call ignores it."""
        return self._if_read(parameter, self._size(str(parameter.length)), "0")

    def _counts(self, name: str) -> str:
        is_narrow = self.procedure.c_type(self.parameters[name]) == "int"
        return f"ompi_{'narrow' if is_narrow else 'wide'}_counts({name})"

    def _size(self, size: str) -> str:
        """One of the table's sizes."""
        match = re.fullmatch(r"(\w+)\((\w+)\)", size)
        if not match:
            return f"*{size}" if size in self.parameters else size
        if match[2] == "comm":
            return f"ompi_foreign_shape({self.value('comm')}).{match[1]}"
        return f"ompi_f_{match[1]}({self._counts(match[2])}, {self.value('comm')})"

    def _is_in_place(self, name: str) -> str:
        is_descriptor = self.procedure.is_descriptor(self.parameters[name])
        return f"ompi_f_is_in_place({name}{'->base_addr' if is_descriptor else ''})"

    def _if_read(self, parameter: Parameter, expression: str, otherwise: str) -> str:
        """Keeps `expression` from touching an argument that this rank's call ignores."""
        if "root" in parameter.flags:
            is_root = f"ompi_foreign_is_root({self.value('root')}, {self.value('comm')})"
            return f"{is_root} ? {expression} : {otherwise}"
        if "unless" in parameter.sizes:
            return f"{self._is_in_place(parameter.sizes['unless'])} ? {otherwise} : {expression}"
        if "root" in self.parameters and parameter.kind.name == "buffer":
            # On an intercommunicator, the root's side has no data of its own but for a broadcast.
            is_read = "!= MPI_PROC_NULL" if parameter.direction == "inout" else ">= 0"
            return f"{self.value('root')} {is_read} ? {expression} : {otherwise}"
        return expression

    def _convert(self, parameter: Parameter) -> str:
        name, kind = parameter.name, parameter.kind.name
        if self.procedure.is_descriptor(parameter):
            return self._descriptor(parameter)
        if parameter.kind.body_type:
            return self._offer(parameter)
        if is_handle(parameter):
            return self.handles(parameter) if parameter.length else self.handle(parameter)
        if is_string(parameter):
            return self._string_in(parameter) if parameter.direction == "in" \
                else self._string_out(parameter)
        if kind in SENTINEL_HELPERS and (parameter.length or kind != "error_code"):
            return f"{SENTINEL_HELPERS[kind]}({name})" if parameter.direction != "in" \
                or kind != "status" else name
        if kind == "index":
            return self._index(parameter)
        if kind == "state":
            is_by_address = self.procedure.function.name == "MPI_Grequest_start"
            return f"(void *){name}" if is_by_address else f"ompi_f_state(*{name})"
        if kind == "aint" and self.procedure.is_legacy:
            return self._legacy_address(parameter)
        if kind == "ranges":
            return f"(int (*)[3]){name}"
        if kind == "text_size":
            return f"&c_{name}"
        if name == "buffer_addr":
            return self._detached_buffer()
        is_by_value = parameter.direction == "in" and not self.procedure.dimensions(parameter)
        if any(each.sizes.get("limit") == name for each in self.parameters.values()):
            return f"c_{name}"
        return f"*{name}" if is_by_value and not parameter.kind.is_by_address else name

    def _offer(self, parameter: Parameter) -> str:
        helper = parameter.kind.name
        if is_callback(parameter):
            helper = re.sub(r"^(comm|file|session|type|win)_", "", helper)
            helper += "_large" if self.procedure.is_c_form and (
                parameter.kind.large_type != parameter.kind.c_type) else ""
        elif self.procedure.is_legacy:
            helper = "legacy_" + helper
        position = bodies.converted_parameters(self.procedure.function).index(parameter)
        return f"ompi_f_{helper}({position}, {parameter.name})"

    def handle(self, parameter: Parameter) -> str:
        name = parameter.name
        if self.is_by_value_in_c(parameter):
            return self.value(name)
        is_result = parameter.direction == "out"
        self.before.append(
            f"{parameter.kind.c_type} c_{name} = {'NULL' if is_result else self.value(name)};")
        if parameter.direction != "in":
            self.after.append(
                f"ompi_f_{'give' if is_result else 'update'}_handle({name}, c_{name});")
        return f"&c_{name}"

    def handles(self, parameter: Parameter) -> str:
        """Bodies keep no array of handles, so these need not outlast the call."""
        name, c_type = parameter.name, parameter.kind.c_type
        is_result = parameter.direction == "out"
        length = self.length(parameter)
        loop = f"for (MPI_Count i = 0; c_{name} && i < n_{name}; i++)"
        self.before += [
            f"const MPI_Count n_{name} = {length};", f"{c_type} few_{name}[OMPI_F_FEW_HANDLES];",
            wrap(f"{c_type} *c_{name} = ompi_f_handle_room", ["&call", f"n_{name}", f"few_{name}"],
                 ";"),
            loop, f"    c_{name}[i] = {'NULL' if is_result else f'ompi_f_handle({name}[i])'};"]
        if parameter.direction != "in":
            self.after += [loop, f"    ompi_f_{'give' if is_result else 'update'}_handle("
                                 f"&{name}[i], c_{name}[i]);"]
        return f"c_{name}"

    def _index(self, parameter: Parameter) -> str:
        name = parameter.name
        if parameter.length:
            self.after.append(f"ompi_f_give_indices({name}, outcount, outcome);")
            return name
        self.before.append(f"int c_{name} = MPI_UNDEFINED;")
        self.after.append(f"*{name} = ompi_f_index(c_{name});")
        return f"&c_{name}"

    def _legacy_address(self, parameter: Parameter) -> str:
        """MPI-1 has default integers for these. An address keeps its low bits, for differences."""
        name = parameter.name
        if parameter.length:
            length = self._size(parameter.length)
            self.before += [
                f"MPI_Aint *c_{name} = ompi_f_allocate(\n"
                f"    &call, {length} > 0 ? (size_t){length} : 0, sizeof(MPI_Aint));",
                f"for (int i = 0; c_{name} && i < {length}; i++)", f"    c_{name}[i] = {name}[i];"]
            return f"c_{name}"
        if parameter.direction == "in":
            return f"*{name}"
        self.before.append(f"MPI_Aint c_{name} = 0;")
        self.after.append(f"*{name} = (MPI_Fint)c_{name};")
        return f"&c_{name}"

    def _detached_buffer(self) -> str:
        """Only mpi_f08 has a place for the address; the standard leaves it unused elsewhere."""
        self.before.append("void *c_buffer_addr = NULL;")
        self.after.append("ompi_f_give_buffer(buffer_addr, c_buffer_addr);"
                          if self.procedure.interface is Interface.F08 else "(void)buffer_addr;")
        return "&c_buffer_addr"

    def _string_in(self, parameter: Parameter) -> str:
        name = parameter.name
        arguments = [name, f"{name}_length"]
        if self.procedure.has_descriptors:
            arguments = [f"{name}->base_addr", f"{name}->elem_len"]
        if parameter.length:
            arguments.append(self._size(parameter.length))
        # Blanks at the start count in the names of objects and in the texts of errors.
        keeps_start = self.procedure.function.name.endswith(("_set_name", "_error_string"))
        c_type, helper = {"string": ("char *", "name" if keeps_start else "string"),
                          "words": ("char **", "strings" if parameter.length else "argv"),
                          "word_lists": ("char ***", "argvs")}[parameter.kind.name]
        converted = f"ompi_f_{helper}(&call, {', '.join(arguments)})"
        self.before.append(f"{c_type}c_{name} = {self._if_read(parameter, converted, 'NULL')};")
        return f"c_{name}"

    def _string_out(self, parameter: Parameter) -> str:
        name, limit = parameter.name, parameter.sizes["limit"]
        room = f"{name}_length + 1" if limit in self.parameters else limit
        self.before.append(f"char *c_{name} = ompi_f_allocate(&call, {room}, 1);")
        condition = "outcome == MPI_SUCCESS" + (" && *flag" if "flag" in self.parameters else "")
        give = f"    ompi_f_give_string({name}, {name}_length, c_{name});"
        if limit in self.parameters and self.parameters[limit].kind.name == "text_size":
            self.before.append(f"int c_{limit} = ompi_f_text_size(*{limit}, {name}_length);")
            self.after += [f"if ({condition} && *{limit} > 0)", give,
                           f"if ({condition})", f"    *{limit} = c_{limit} - 1;"]
            return f"c_{name}"
        if limit in self.parameters:
            self.before.append(f"const int c_{limit} = ompi_f_limit(*{limit}, {name}_length);")
        self.after += [f"if ({condition})", give]
        return f"c_{name}"

    def _blocks(self, parameter: Parameter, sizes: dict[str, str]) -> str:
        """The address of the struct ompi_f_blocks for a buffer with these sizes."""
        count, datatype = sizes["count"], sizes.get("type")
        number = sizes.get("blocks", "1")
        if count in self.parameters and self.parameters[count].length:
            number = str(self.parameters[count].length)
            fields = [f".counts = {self._counts(count)}",
                      f".displacements = {self._counts(sizes['at'])}"]
        else:
            fields = [f".count = {self._size(count)}"]
        if not datatype:
            fields.append(".type = MPI_BYTE")
        elif self.parameters[datatype].length:
            fields.append(f".types = {datatype}")
        else:
            fields.append(f".type = {self.value(datatype)}")
        is_written = "false" if parameter.direction == "in" else "true"
        fields = [f'"{parameter.name}"', f".is_written = {is_written}",
                  f".number = {self._if_read(parameter, self._size(number), '0')}", *fields]
        return "&(struct ompi_f_blocks){" + ",\n            ".join(fields) + "}"

    def has_own_type(self, parameter: Parameter) -> bool:
        """Whether its count and type describe one block, and nothing else."""
        if set(parameter.sizes) != {"count", "type"}:
            return False
        return not any(each.sizes.get("type") == parameter.sizes["type"] and each != parameter
                       for each in self.parameters.values())

    def _descriptor(self, parameter: Parameter) -> str:
        name, sizes = parameter.name, parameter.sizes
        address = f"{SENTINEL_HELPERS[parameter.kind.name]}({name}->base_addr)"
        if "count" not in sizes:
            return address
        test = f"if (opal_unlikely(ompi_f_has_gaps({name})))"
        if parameter.kind.name == "memory" and "kept" in parameter.flags:
            self.before += [test, f'    ompi_f_fail(&call, MPI_ERR_BUFFER, "{name}", '
                                  '"is an array section with gaps; it must be contiguous");']
            return address
        self.may_stage = True
        blocks = self._blocks(parameter, sizes)
        if self.has_own_type(parameter):
            count, datatype = sizes["count"], sizes["type"]
            self.before += [
                f"struct ompi_f_data c_{name} = {{{address}, *{count}, {self.value(datatype)}}};",
                test, f"    c_{name} = ompi_f_retype(&call, {name},\n        {blocks});"]
            count_type = self.procedure.c_type(self.parameters[count])
            self.arguments[count] = f"({count_type})c_{name}.count"
            self.arguments[datatype] = f"c_{name}.type"
            return f"c_{name}.address"
        if name == "recvbuf" and self.procedure.function.call.name.startswith("MPI_Reduce_scatter"):
            # In place, the buffer for one share holds the whole operand.
            whole = self._blocks(parameter, self.parameters["sendbuf"].sizes)
            blocks = f"{self._is_in_place('sendbuf')}\n        ? {whole}\n        : {blocks}"
        self.before += [f"void *c_{name} = {address};", test,
                        f"    c_{name} = ompi_f_stage(&call, {name},\n        {blocks});"]
        return f"c_{name}"
