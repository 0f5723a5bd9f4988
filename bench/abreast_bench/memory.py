"""Measures of malloc and of page tables."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import process
from .client import Session, connect
from .model import Figure, Measure, Turn
from .pgbench import Load, Run
from .process import BenchError
from .server import Server
from .tool_output import parse_strace

ALLOCATOR_SOURCE = Path(__file__).resolve().parents[1] / "allocator" / "allocator.c"
WARM_UP = 10  # runs in a backend, by which it has learned the query and grown its heap
REPEATS = 10
SETTLING_SECONDS = 10
SCALE_OF_500_MB = 39
SCALE_SETTLED_A_SECOND = 10  # a low estimate of how fast a full pool becomes huge pages
MANY_CLIENTS = 500
CONNECTING_SECONDS = 5
MINOR_FAULTS = 7  # their place in /proc/PID/stat, after the name


def _status_kb(field: str) -> str:
    return f"SELECT substring(pg_read_file('/proc/self/status') FROM '{field}:\\s*(\\d+)')"


def _lacking(*tools: str) -> str | None:
    if not Path("/proc/self/status").exists():
        return "it needs Linux"
    return process.missing(*tools)


def _strace(server: Server) -> list[str]:
    return ["strace", "-ff", "--seccomp-bpf", "--trace=brk,?mmap,?mmap2,getrusage", f"--output={server.scratch}/strace"]


def _trace_of(server: Server, pid: str) -> str:
    process.wait_until(lambda: not Path("/proc", pid).exists(), "the backend to end")
    return (server.scratch / f"strace.{pid}").read_text(errors="replace")


def marked_calls(trace: str) -> list[int]:
    """The number of calls between the first call of getrusage and the second, the third and the fourth, and so on."""
    parts = re.split(r"^getrusage\(.*$", trace, flags=re.MULTILINE)
    if len(parts) % 2 == 0:
        raise BenchError("the trace ends in the middle of a run")
    return [parse_strace(part).total() for part in parts[1::2]]


@dataclass(frozen=True)
class AllocatorCase:
    order: str
    block: int
    chunk: int
    chunks: int
    keep_limit: str | None = None  # stock accepts the setting, and ignores it

    def label(self, backend: str) -> str:
        limit = f", keeping {self.keep_limit}" if self.keep_limit else ""
        return f"{self.order}, {self.chunk} B in {self.block // 1024} kB blocks{limit}, {backend}"

    def run(self, server: Server) -> tuple[str, list[list[float]]]:
        """The backend's process id, and the milliseconds and page faults of its first and of its last run."""
        setting = [f"SET abreast.malloc_keep_limit = '{self.keep_limit}'"] if self.keep_limit else []
        declare = ("CREATE FUNCTION pg_temp.run(text, int, int, int, OUT ms float8, OUT faults bigint) "
                   f"AS $path${server.scratch}/allocator.so$path$, 'allocator_run' LANGUAGE C STRICT")
        call = f"SELECT * FROM pg_temp.run('{self.order}', {self.block}, {self.chunk}, {self.chunks})"
        pid, *runs = server.sql(*setting, declare, "SELECT pg_backend_pid()", *[call] * 3).splitlines()
        return pid, [[float(value) for value in run.split("|")] for run in (runs[0], runs[-1])]


def _compile_allocator(server: Server) -> None:
    process.run("cc", "-O2", "-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{server.build.config('includedir-server')}",
                "-o", server.scratch / "allocator.so", ALLOCATOR_SOURCE)


@dataclass
class AllocatorTime(Measure):
    cases: Sequence[AllocatorCase]
    name = "time"
    noisy = True

    def obstacle(self) -> str | None:
        return _lacking("cc")

    def take(self, turn: Turn) -> list[Figure]:
        server = turn.server()
        _compile_allocator(server)
        with server.running():
            return [Figure(f"ms, {case.label(backend)}", ms) for case in self.cases
                    for backend, (ms, _) in zip(("new", "warm"), case.run(server)[1])]


@dataclass
class AllocatorCounts(Measure):
    cases: Sequence[AllocatorCase]
    name = "heap"

    def obstacle(self) -> str | None:
        return _lacking("cc", "strace")

    def take(self, turn: Turn) -> list[Figure]:
        server = turn.server()
        _compile_allocator(server)
        with server.running(_strace(server)):
            return [figure for case in self.cases for figure in self._count(server, case)]

    @staticmethod
    def _count(server: Server, case: AllocatorCase) -> Iterator[Figure]:
        pid, runs = case.run(server)
        calls = marked_calls(_trace_of(server, pid))
        for backend, count, (_, faults) in zip(("new", "warm"), (calls[0], calls[-1]), runs):
            yield Figure(f"brk and mmap calls, {case.label(backend)}", count)
            yield Figure(f"page faults, {case.label(backend)}", faults)


def _queries(turn: Turn, queries: Mapping[str, str] | None) -> Mapping[str, str]:
    """Queries by the ending of their labels."""
    return {f", {name}": query for name, query in queries.items()} if queries else {"": turn.workload.load.script}


@dataclass
class SortRate(Measure):
    """Each of some queries, repeated in a backend of its own."""

    queries: Mapping[str, str]
    name = "throughput"
    noisy = True

    def take(self, turn: Turn) -> list[Figure]:
        run = Run(transactions=REPEATS * turn.sizes.duration)
        with turn.warm(turn.without_parking().server()) as server:
            return [Figure(f"sorts a second, {name}", server.pgbench(Load(query), run))
                    for name, query in self.queries.items()]


@dataclass
class SortCounts(Measure):
    """What a repeat of a query asks of the kernel: of each of these, or of the workload's own."""

    queries: Mapping[str, str] | None = None
    name = "heap"

    def obstacle(self) -> str | None:
        return _lacking("strace")

    def take(self, turn: Turn) -> list[Figure]:
        server, figures = turn.server(), []
        with turn.warm(server, _strace(server)):
            for ending, query in _queries(turn, self.queries).items():
                # Both readings are of one backend, since two differ by a few calls as they start.
                with connect(server) as session:
                    before, after = (self._totals(server, session, query, times) for times in (WARM_UP, REPEATS))
                figures += [Figure(f"{what} a sort{ending}", (after[what] - before[what]) / REPEATS) for what in after]
        return figures

    @staticmethod
    def _totals(server: Server, session: Session, query: str, times: int) -> dict[str, int]:
        """Since the backend started, once it has run the query so many times more."""
        for _ in range(times):
            session.query(query)
        trace = (server.scratch / f"strace.{session.pid}").read_text(errors="replace")
        after_name = Path(f"/proc/{session.pid}/stat").read_text().rpartition(") ")[2].split()
        return {"page faults": int(after_name[MINOR_FAULTS]), "brk and mmap calls": parse_strace(trace).total()}


class IdleMemory(Measure):
    """A backend's private memory some time after it has run the load."""

    name = "idle"
    default = False

    def obstacle(self) -> str | None:
        return _lacking()

    def take(self, turn: Turn) -> list[Figure]:
        with turn.warm(turn.server()) as server:
            # psql does the waiting, so the backend is idle.
            output = server.sql(*[turn.workload.load.script] * REPEATS, f"\\! sleep {SETTLING_SECONDS}",
                                _status_kb("RssAnon"))
        return [Figure(f"private kB, idle for {SETTLING_SECONDS} seconds", int(output))]


class PageTables(Measure):
    """The page tables of a backend that has run the load, once the pool has been full for some time."""

    name = "page-tables"

    def obstacle(self) -> str | None:
        return _lacking()

    def take(self, turn: Turn) -> list[Figure]:
        with turn.warm(turn.server(SCALE_OF_500_MB)) as server:
            time.sleep(SETTLING_SECONDS)
            output = server.sql(turn.workload.load.script, _status_kb("VmPTE"))
        return [Figure("kB of page tables", int(output.splitlines()[-1]))]


class ManyClients(Measure):
    """Throughput from so many clients that connecting them takes seconds, which pgbench counts in a run's length."""

    name = "throughput"
    noisy = True

    def take(self, turn: Turn) -> list[Figure]:
        run = Run(MANY_CLIENTS, seconds=CONNECTING_SECONDS + turn.sizes.duration)
        with turn.warm(turn.server(turn.sizes.scale)) as server:
            time.sleep(server.scale / SCALE_SETTLED_A_SECOND)
            return [Figure(f"transactions a second, {MANY_CLIENTS} clients", server.pgbench(turn.workload.load, run))]
