"""Tracing the shared memory accesses of two backends, with conflicts/trace.c preloaded."""

import platform
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import process
from .conflict_rates import Summary, Trace, reads_and_writes, summarize, transactions_in
from .pgbench import Load, Run
from .process import BenchError
from .server import Server
from .tool_output import parse_addr2line

SOURCE = Path(__file__).resolve().parents[1] / "conflicts" / "trace.c"
TRACED = 500
LARGEST_CACHED_SCALE = 10  # that the warm-up reads whole


@dataclass(frozen=True)
class Span:
    """Which of each backend's transactions are traced."""

    warm_up: int = 30_000  # client messages before a backend starts tracing
    count: int = TRACED

    @property
    def runs(self) -> tuple[Run, Run]:
        """The first fills the pool, and ends before tracing starts."""
        return (Run(2, transactions=self.warm_up - 100, seed=1),
                Run(2, transactions=self.warm_up + self.count + 10, seed=2))

    @property
    def sent(self) -> int:
        """The transactions that one recording sends in all."""
        return sum(run.clients * run.transactions for run in self.runs)


def obstacle() -> str | None:
    """Why this machine cannot trace, if it cannot."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "tracing needs Linux on x86-64"
    return next((f"{tool} is not installed" for tool in ("cc", "addr2line") if not shutil.which(tool)), None)


def environment(server: Server, span: Span = Span()) -> dict[str, str]:
    """Compile the tracer, and return the variables to start the server with."""
    library, traces = server.scratch / "trace.so", server.scratch / "traces"
    traces.mkdir()
    process.run("cc", "-O2", "-shared", "-fPIC", "-o", library, SOURCE, "-ldl")
    # The server starts in its scratch folder, and LD_PRELOAD cannot hold a path with a space.
    return {"LD_PRELOAD": f"./{library.name}", "TRACE_DIR": str(traces),
            "TRACE_SKIP": str(span.warm_up), "TRACE_COUNT": str(span.count)}


def _trace(server: Server, load: Load, span: Span) -> list[list[str]]:
    """Trace a load of one statement a transaction, on a server that runs with environment() for the same span.

    Each connection takes the next backend slot, and whether two neighbouring slots share a line
    depends on which they are. So the connections before these must always be the same.
    """
    for run in span.runs:
        server.pgbench(load, run)
    traces = []
    for path in sorted((server.scratch / "traces").iterdir()):
        traces.append(path.read_text().splitlines())
        path.unlink()
    if len(traces) != 2:
        raise BenchError(f"expected traces from 2 backends, got {len(traces)}")
    return traces


def _summarize(server: Server, a: list[str], b: list[str], pairs: int) -> Summary:
    traces = Trace.parse(a), Trace.parse(b)
    writers = {hex(pc) for trace in traces for pcs in trace.writers.values() for pc in pcs}
    # One call for all, since addr2line takes far longer to read the binary than to look an address up.
    names = parse_addr2line(process.run("addr2line", "-aife", server.build.bindir / "postgres", *writers))
    return summarize(*traces, pairs, _boundaries(server), names.__getitem__)


def record(server: Server, load: Load, span: Span = Span()) -> Summary:
    a, b = _trace(server, load, span)
    return _summarize(server, a, b, span.count**2)


def record_mixed(server: Server, load: Load, span: Span = Span()) -> tuple[Summary, Summary]:
    """For a load that sometimes writes: the conflicts of two reads, and those of a read and a write."""
    (reads, _), (other_reads, writes) = (reads_and_writes(rows, _boundaries(server))
                                         for rows in _trace(server, load, span))
    if not (reads and other_reads and writes):
        raise BenchError("the load must have both transactions that write and ones that do not")
    return (_summarize(server, reads, other_reads, transactions_in(reads) * transactions_in(other_reads)),
            _summarize(server, reads, writes, transactions_in(reads) * transactions_in(writes)))


def _boundaries(server: Server) -> list[tuple[int, str]]:
    """Where the server's named allocations start and end. They are in its largest shared mapping."""
    maps = Path(f"/proc/{server.postmaster}/maps").read_text().splitlines()
    spans = [row.split()[0].split("-") for row in maps if " rw-s " in row]
    _, base = max((int(end, 16) - int(begin, 16), int(begin, 16)) for begin, end in spans)
    rows = server.sql("SELECT off, name FROM pg_shmem_allocations WHERE name IS NOT NULL AND off IS NOT NULL "
                      "UNION ALL SELECT off + size, '' FROM pg_shmem_allocations WHERE off IS NOT NULL")
    return sorted((base + int(offset), name) for offset, name in (row.split("|", 1) for row in rows.splitlines()))
