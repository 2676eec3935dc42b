"""A launcher with the least that PMI 1.1 allows: no process mapping, and values of 64 characters.

usage: sparse_pmi.py RANKS PROGRAM [ARGUMENT...]
"""
import os
import socket
import subprocess
import sys
import threading

SIZE = int(sys.argv[1])
FIXED = {
    "init": "response_to_init pmi_version=1 pmi_subversion=1",
    "get_maxes": "maxes kvsname_max=64 keylen_max=64 vallen_max=64",
    "get_my_kvsname": "my_kvsname kvsname=sparse",
    "get_universe_size": "universe_size rc=-1",
    "get_appnum": "appnum rc=-1",
    "finalize": "finalize_ack",
}
pending: dict[str, str] = {}
visible: dict[str, str] = {}
barrier = threading.Barrier(SIZE, lambda: visible.update(pending))


def answer(fields: dict[str, str]) -> str:
    command, key = fields["cmd"], fields.get("key", "")
    if command == "barrier_in":
        barrier.wait()
        return "barrier_out"
    if command == "get":
        return f"get_result rc=0 value={visible[key]}" if key in visible else "get_result rc=-1"
    if command == "put":
        if key in pending or max(len(key), len(fields["value"])) >= 64:
            return "put_result rc=-1"
        pending[key] = fields["value"]
        return "put_result rc=0"
    return FIXED[command]


def serve(connection: socket.socket) -> None:
    for line in connection.makefile():
        reply = answer(dict(word.split("=", 1) for word in line.split()))
        connection.sendall(f"cmd={reply}\n".encode())


def start(rank: int) -> "subprocess.Popen[bytes]":
    ours, theirs = socket.socketpair()
    threading.Thread(target=serve, args=(ours,), daemon=True).start()
    variables = {"PMI_FD": str(theirs.fileno()), "PMI_RANK": str(rank), "PMI_SIZE": str(SIZE)}
    with theirs:
        return subprocess.Popen(sys.argv[2:], env=os.environ | variables,
                                pass_fds=[theirs.fileno()])


ranks = [start(rank) for rank in range(SIZE)]
sys.exit(any([rank.wait() for rank in ranks]))
