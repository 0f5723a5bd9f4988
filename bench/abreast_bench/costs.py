"""The measures of what a server costs apart from its instructions: system calls, and shared memory."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from . import process
from .client import connect
from .idle import allow_files
from .model import Figure, Measure, Turn
from .tool_output import parse_shared_mappings, parse_strace

LOOKUP = "SELECT abalance FROM pgbench_accounts WHERE aid = $1"


def _is_asleep(pid: int) -> bool:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("S")


class AllSystemCalls(Measure):
    """Every system call of a prepared lookup, from a client that sends it only when the backend is asleep.

    pgbench would not do. strace slows the backend so much that the next message would be there at its first try.
    """

    name = "all-syscalls"
    warm_up = 100
    transactions = 200

    def obstacle(self) -> str | None:
        return process.missing("strace") or (None if Path("/proc/self/stat").exists() else "it needs Linux")

    def take(self, turn: Turn) -> list[Figure]:
        def calls_after(transactions: int) -> Counter[str]:
            for number in range(transactions):
                session.execute("lookup", 1 + number % self.warm_up)  # rows whose pages the warm-up has read
                process.wait_until(lambda: _is_asleep(session.pid), "the backend to wait", pause=0.001)
            return parse_strace((server.scratch / f"strace.{session.pid}").read_text(errors="replace"))

        server = turn.server()
        with turn.running(server, ["strace", "-ff", f"--output={server.scratch}/strace"]), connect(server) as session:
            session.prepare("lookup", LOOKUP)
            before = calls_after(self.warm_up)
            calls = calls_after(self.transactions) - before
        each = {name: count / self.transactions for name, count in calls.most_common()}
        return [Figure("system calls a transaction, 1 client", calls.total() / self.transactions, detail=each,
                       note=", ".join(f"{name} {count:.3g}" for name, count in each.items()))]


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
