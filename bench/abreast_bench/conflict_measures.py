"""The measures that count contended cache lines."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace

from . import conflict_trace, overflow, process
from .conflict_rates import Summary
from .conflict_trace import Span
from .model import Figure, Measure, Turn
from .pgbench import RANDOM_UPDATE, Load, Run
from .projection import CONFLICTS_LABEL
from .server import Server

# Several for each traced transaction, and few enough to leave the cores to the tracing.
WRITES_A_SECOND = 1000
# The background writer's clock is not slowed, so to it the pages of traced transactions would look seldom read.
SLOW_COOLING = {"abreast.hot_page_idle_time": "10000s"}


def _figures(summary: Summary, suffix: str) -> list[Figure]:
    return [Figure(f"{CONFLICTS_LABEL}{suffix}", summary.total, detail=asdict(summary)),
            Figure(f"on the hottest line{suffix}", summary.hottest.hottest if summary.hottest else 0)]


@dataclass
class Conflicts(Measure):
    """Cache lines that a pair of transactions fights over. The load must have one statement a transaction."""

    pool: str | None = None
    scale: int | None = None
    short: Span | None = None  # for a slow load or a small table; the pool is then filled beforehand
    name: str = "conflicts"
    default: bool = True

    def obstacle(self) -> str | None:
        return conflict_trace.obstacle()

    @property
    def span(self) -> Span:
        return self.short or Span()

    @contextmanager
    def _tracing(self, turn: Turn, copy: bool = False) -> Iterator[Server]:
        turn = turn.without_parking()  # the tracer counts the messages of a process
        if self.pool:  # the label names the pool, so --set must not change it
            turn = replace(turn, build=replace(turn.build, settings={**turn.build.settings,
                                                                     "shared_buffers": self.pool}))
        if turn.build.without("abreast.hot_pages"):  # only a build that has the mechanism takes the setting
            turn = replace(turn, build=replace(turn.build, settings={**SLOW_COOLING, **turn.build.settings}))
        server = turn.server(self.scale or min(turn.sizes.count_scale, conflict_trace.LARGEST_CACHED_SCALE), copy)
        with turn.running(server, environment=conflict_trace.environment(server, self.span)):
            if self.short:
                server.prewarm()
            yield server

    def take(self, turn: Turn) -> list[Figure]:
        with self._tracing(turn) as server:
            summary = conflict_trace.record(server, turn.workload.load, self.span)
        return _figures(summary, f", {self.pool}, scale {server.scale}" if self.pool else "")


@dataclass(kw_only=True)
class ConflictsAmongWrites(Conflicts):
    """The conflicts of reads, in a load of which some transactions write."""

    mixed: Load

    def take(self, turn: Turn) -> list[Figure]:
        with self._tracing(turn, copy=True) as server:
            reads, read_and_write = conflict_trace.record_mixed(server, self.mixed, self.span)
        return [*_figures(reads, ", two reads"), *_figures(read_and_write, ", a read and a write")]


class ConflictsInReplay(Conflicts):
    """A standby's conflicts at their worst: when a commit has been replayed before nearly every read."""

    def take(self, turn: Turn) -> list[Figure]:
        with self._tracing(turn, copy=True) as server:
            command = server.pgbench_command(RANDOM_UPDATE, Run(seconds=process.PATIENCE, rate=WRITES_A_SECOND))
            with process.started(command, server.writable.client_environment):
                summary = conflict_trace.record(server, turn.workload.load, self.span)
        return _figures(summary, ", each read after a commit")


@dataclass(kw_only=True)
class ConflictsOfScripts(Conflicts):
    """The conflicts of each of several scripts with itself, by the workload's protocol and role, on one server."""

    named: Mapping[str, str]

    def take(self, turn: Turn) -> list[Figure]:
        figures = []
        with self._tracing(turn) as server:
            for name, script in self.named.items():
                summary = conflict_trace.record(server, replace(turn.workload.load, script=script), self.span)
                figures += _figures(summary, f", {name}")
        return figures


class ConflictsBesideOverflow(Conflicts):
    """The conflicts of reads while a transaction with many subtransactions is open, and their use of pg_subtrans."""

    def take(self, turn: Turn) -> list[Figure]:
        with self._tracing(turn, copy=True) as server:
            with overflow.open_transaction(server):
                summary = conflict_trace.record(server, turn.workload.load, self.span)
            lookups = overflow.subtrans_lookups(server)
        return [*_figures(summary, ""), Figure("lookups in pg_subtrans a transaction", lookups / self.span.sent)]
