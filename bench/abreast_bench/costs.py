"""The measures of what a server costs apart from its instructions: system calls, and shared memory."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from . import process
from .client import connect
from .idle import allow_files
from .loopback import Loopback
from .model import Figure, Measure, Turn
from .pgbench import Load
from .server import Server
from .tool_output import parse_shared_mappings, parse_strace

LOOKUP = "SELECT abalance FROM pgbench_accounts WHERE aid = $1"


class AllSystemCalls(Measure):
    """Every system call of a prepared lookup, over TCP and over the Unix socket: a long run less a short one.

    The client pauses after each. Otherwise strace slows the backend so much that it never has to wait.
    """

    name = "all-syscalls"
    load = Load("\\set aid random(1, 100)\n" + LOOKUP.replace("$1", ":aid") + ";\n\\sleep 2 ms\n")
    short = 300
    long = 1300

    def obstacle(self) -> str | None:
        return process.missing("strace") or (None if Path("/proc/self/stat").exists() else "it needs Linux")

    def _figure(self, server: Server, way: str) -> Figure:
        def count(transactions: int) -> Counter[str]:
            pid = server.pgbench_backend(self.load, transactions)
            return parse_strace((server.scratch / f"strace.{pid}").read_text(errors="replace"))

        count(self.short)  # reads the pages
        calls = count(self.long) - count(self.short)
        each = {name: number / (self.long - self.short) for name, number in calls.most_common()}
        return Figure(f"system calls a transaction, {way}", sum(each.values()), detail=each,
                      note=", ".join(f"{name} {number:.3g}" for name, number in each.items()))

    def take(self, turn: Turn) -> list[Figure]:
        server = Loopback.of(turn.without_parking().server(copy=True))
        with turn.running(server, ["strace", "-ff", f"--output={server.scratch}/strace"]):
            return [self._figure(server, "TCP"), self._figure(server.local, "Unix socket")]


class SharedMemory(Measure):
    """All that is mapped as shared while every connection is open and has run a lookup, dynamic segments included."""

    name = "shared-memory"
    difference = True
    connections = 1000

    def obstacle(self) -> str | None:
        return None if Path("/proc/self/maps").exists() else "it needs Linux"

    def take(self, turn: Turn) -> list[Figure]:
        settings = {**turn.workload.settings, "max_connections": str(self.connections)}
        server = replace(turn, workload=replace(turn.workload, settings=settings)).server()
        allow_files(self.connections)
        with server.running(), ExitStack() as stack:
            sessions = [stack.enter_context(connect(server)) for _ in range(self.connections)]
            for key, session in enumerate(sessions, 1):
                session.unnamed(LOOKUP, key)
            sizes: dict[str, int] = {}
            for session in sessions:
                sizes |= parse_shared_mappings(Path(f"/proc/{session.pid}/maps").read_text())
            pool = sessions[0].query("SHOW shared_buffers")[0][0]
        return [Figure(f"shared MB, {self.connections:,} connections, a pool of {pool}", sum(sizes.values()) / 2**20)]
