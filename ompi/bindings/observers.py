"""The observed form of each body, which entry points call while a tool is in use.

It tells ompi/observe what the table says of the call's data, and runs the body.
"""
from __future__ import annotations

import bodies
from c_text import notice, wrap
from table import Call, Parameter, Table

# Who sends to whom in a collective, by the start of its name. The first that fits counts.
PATTERNS = (("MPI_Barrier", "NO_DATA"), ("MPI_Bcast", "BROADCAST"), ("MPI_Gather", "GATHER"),
            ("MPI_Scatter", "SCATTER"), ("MPI_Alltoall", "ALLTOALL"),
            ("MPI_Reduce_scatter", "SHARES"), ("MPI_Reduce", "GATHER"),
            ("MPI_Neighbor_allgather", "NEIGHBOR_ALLGATHER"),
            ("MPI_Neighbor_alltoall", "NEIGHBOR_ALLTOALL"), ("MPI_", "ALLGATHER"))

# The kinds of handle that a program should free, and the calls that only lend one.
OWNED_KINDS = ("comm", "datatype", "file", "group", "info", "message", "op", "request", "win")
LENDERS = ("MPI_Comm_get_parent", "MPI_Type_create_f90_", "MPI_Type_match_size",
           "MPI_Type_get_value_index", "MPI_T_")


def is_observed(call: Call) -> bool:
    return call.lock == "engine" and "refuse" not in call.properties


def name_of(call: Call) -> str:
    return call.body.replace("ompi_", "ompi_observed_", 1)


def _signature(call: Call, closing: str) -> str:
    return wrap(f"int {name_of(call)}",
                [*bodies.declared_parameters(call), "const char *call", "const void *caller"],
                closing)


def note_handles(call: Call, name: str) -> list[str]:
    """Statements for after the body, which has left its error code in `outcome`."""
    if call.name.startswith(LENDERS) or "refuse" in call.properties:
        return []
    made = [(each.kind.name, each.name) for each in call.parameters
            if each.direction == "out" and each.kind.name in OWNED_KINDS and not each.length]
    condition = "    if (opal_unlikely(ompi_observing.leaks) && outcome == MPI_SUCCESS"
    lines = [f"{condition})\n        ompi_note_handle({name}, OMPI_{kind.upper()}, {variable});"
             for kind, variable in made]
    if call.has_forms:
        lines.append(f"{condition} && form)\n"
                     f"        ompi_note_handle({name}, OMPI_REQUEST, form->request);")
    return lines


class Hooks:
    """The statements before a body, and those after it has succeeded."""

    def __init__(self, call: Call, section: str) -> None:
        self.call = call
        self.parameters = {each.name: each for each in call.parameters}
        self.buffers = [each for each in call.parameters
                        if each.kind.name == "buffer" and "count" in each.sizes]
        self.before: list[str] = []
        self.after: list[str] = []
        if section == "coll":
            self._collective()
        elif self.buffers:
            self._transfer(section)
        elif call.name == "MPI_Start":
            self.before.append("ompi_see_starts(&seen, 1, request, NULL);")
        elif call.name == "MPI_Startall":
            self.before.append("ompi_see_starts(&seen, count, array_of_requests, ompi_abi.arrays);")

    def _blocks(self, buffer: Parameter) -> str:
        count, datatype = buffer.sizes["count"], buffer.sizes["type"]
        if count not in self.parameters:  # as in sum(recvcounts)
            count = count[count.index("(") + 1:-1]
        fields = [f".counts = {count}, .is_varying = true" if self.parameters[count].length
                  else f".count = {count}",
                  f".types = {datatype}" if self.parameters[datatype].length
                  else f".type = {datatype}"]
        if "MPI_IN_PLACE" in buffer.special_values and "op" not in self.parameters:
            fields.append(f".is_in_place = {buffer.name} == MPI_IN_PLACE")
        return "{" + ", ".join(fields) + "}"

    def _collective(self) -> None:
        pattern = next(name for start, name in PATTERNS if self.call.name.startswith(start))
        send, recv = ((self._blocks(self.buffers[end]) if self.buffers else "{0}")
                      for end in (0, -1))
        # For one initialiser, gcc would first clear it all with a slow string instruction.
        self.before += ["struct ompi_flows flows;", f"flows.pattern = OMPI_{pattern};",
                        f"flows.root = {'root' if 'root' in self.parameters else '0'};",
                        f"flows.op = {'op' if 'op' in self.parameters else 'NULL'};",
                        f"flows.send = (struct ompi_blocks){send};",
                        f"flows.recv = (struct ompi_blocks){recv};",
                        "ompi_see_collective(&seen, &flows, form);"]
        self.after += ["if (form && form->is_persistent)",
                       "    ompi_see_persistent(&seen, *form->request);"]

    def _message(self, buffer: Parameter, rank: str) -> str:
        tag = "tag" if "tag" in self.parameters else "sendtag"
        route = f"{rank}, {tag}, comm" if rank in self.parameters else "0, 0, MPI_COMM_NULL"
        return (f"&(struct ompi_arguments){{{buffer.name}, {buffer.sizes['count']}, "
                f"{buffer.sizes['type']}, {route}}}")

    def _transfer(self, section: str) -> None:
        first, last = self.buffers[0], self.buffers[-1]
        amount = f"{first.sizes['count']}, {first.sizes['type']}"
        blocks = f" * (uint64_t){first.sizes['blocks']}" if "blocks" in first.sizes else ""
        self.before.append(f"seen.bytes = ompi_bytes_of({amount}){blocks};")
        peer = next((each for each in ("dest", "target_rank", "source") if each in self.parameters),
                    None)
        if peer:
            self.before.append(f"seen.peer = {peer};")
        if peer in ("dest", "target_rank"):
            self.before.append("seen.is_message = true;")
        if peer == "target_rank":
            self.after.append("ompi_see_access(&seen, win);")
        checks = []
        if "target_datatype" in self.parameters:
            checks.append(f"ompi_check_access(call, {last.sizes['count']}, {last.sizes['type']}, "
                          "target_count, target_datatype);")
        if section == "p2p" and self.call.name.endswith("_init"):
            self.after.append("ompi_see_persistent(&seen, *request);")
            if not blocks:
                direction = "OMPI_SEND" if peer == "dest" else "OMPI_RECEIVE"
                self.after += ["if (ompi_observing.checks)",
                               f"    ompi_check_persistent(call, *request, {direction},",
                               f"        {self._message(first, str(peer))});"]
        elif section == "p2p":
            if last.direction != "in":
                checks.append(f"ompi_check_receive(call, {self._message(last, 'source')});")
            if peer == "dest":
                checks.append(f"ompi_check_send({self._message(first, 'dest')});")
            elif "status" in self.parameters:
                self.before += ["MPI_Status own_status;", "status = status ? status : &own_status;"]
                self.after += ["seen.bytes = ompi_status_bytes(status);",
                               "seen.peer = status->MPI_SOURCE;"]
        if checks:
            self.before += ["if (ompi_observing.checks) {", *(f"    {each}" for each in checks),
                            "}"]


def _observed_body(call: Call, section: str) -> list[str]:
    hooks = Hooks(call, section)
    comm = next((each.name for each in call.parameters
                 if each.kind.name == "comm" and each.direction == "in"), "MPI_COMM_NULL")
    arguments = [each.name for each in bodies.parameters_of(call)]
    arguments += ["form"] * call.has_forms + ["is_large"] * (call.properties.get("large") == "told")
    after = ["    if (outcome == MPI_SUCCESS) {", *(f"        {each}" for each in hooks.after),
             "    }"] if hooks.after else []
    return ["", _signature(call, ""), "{", "    struct ompi_observation seen;",
            f"    ompi_observe_begin(&seen, call, caller, {comm});",
            *(f"    {each}" for each in hooks.before),
            wrap(f"    const int outcome = {call.body}", arguments, ";"), *after,
            *note_handles(call, "call"), "    ompi_observe_end(&seen, outcome);",
            "    return outcome;", "}"]


def _owners(table: Table) -> list[tuple[Call, str]]:
    return [(call, section.name) for section in table.sections for call in section.calls
            if is_observed(call) and table.owner_of(call.body) is call]


def write_header(table: Table) -> str:
    return "\n".join([notice("the table in ompi/api") + "#ifndef OMPI_API_OBSERVED_H",
                      "#define OMPI_API_OBSERVED_H", "", '#include "ompi/observe/observing.h"', "",
                      *(_signature(call, ";") for call, _ in _owners(table)), "", "#endif", ""])


def write(table: Table) -> str:
    inlined = {call.properties.get("inline") for call, _ in _owners(table)}
    headers = sorted({"ompi/api/observed.h", "ompi/observe/hooks.h", *filter(None, inlined)})
    lines = [notice("the table in ompi/api").rstrip(), *(f'#include "{each}"' for each in headers)]
    for call, section in _owners(table):
        lines += _observed_body(call, section)
    return "\n".join(lines) + "\n"
