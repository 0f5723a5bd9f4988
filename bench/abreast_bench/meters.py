"""The measures that read each window of a scenario."""

import re
import shutil
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import ClassVar

from . import callgrind, process
from .client import ASIDE, Session, connect
from .model import Figure, Measure, Turn
from .process import BenchError, Command
from .scripts import Scripts
from .server import Server
from .windows import Scenario, Window

# The plan cache's levels, best first, by their counters.
LEVELS = {"bounded_hits": "bounded", "estimate_hits": "same estimates", "analysis_hits": "analysis"}
REASONS_SHOWN = 4

# What clients sent. The check of a deferred foreign key runs at commit, where it passes for a statement of theirs.
CALLS = ("SELECT calls, query FROM pg_stat_statements WHERE query NOT LIKE 'SELECT 1 FROM ONLY % FOR KEY SHARE OF x' "
         "ORDER BY calls DESC, query")


@dataclass(frozen=True)
class Reading:
    """What a meter needs to read a running server, and the figures that it has taken."""

    turn: Turn
    server: Server
    monitor: Session
    figures: list[Figure] = field(default_factory=list)

    def backends(self) -> dict[int, str]:
        """When each session began, by its process, which may serve another later."""
        return {int(pid): start for pid, start in self.monitor.query(
            "SELECT pid, backend_start FROM pg_stat_activity "
            f"WHERE backend_type = 'client backend' AND application_name <> '{ASIDE}' ORDER BY pid")}

    @contextmanager
    def lasting_backends(self) -> Iterator[list[int]]:
        """The backends to be measured. They must be the same at the end of the block, or work would go uncounted."""
        sessions = self.backends()
        yield list(sessions)
        if not sessions or self.backends() != sessions:
            raise BenchError("the measured sessions did not last from the start of a window to its end")


def keep_profile(turn: Turn, window: Window, profile: Path) -> None:
    """If the user asked for that."""
    if folder := turn.workspace.profiles:
        folder.mkdir(exist_ok=True)
        name = " ".join((turn.workload.name, window.name, turn.build.name))
        shutil.copy(profile, folder / re.sub(r"\W+", "-", name.lower()))


@dataclass
class Metered(Measure):
    scenario: Scenario = Scripts()
    extensions: ClassVar[tuple[str, ...]] = ()  # that the meter needs in the database

    def obstacle(self) -> str | None:
        return self.scenario.obstacle()

    def under(self, server: Server) -> Command:
        """The program that the server runs under."""
        return ()

    @abstractmethod
    def read(self, reading: Reading, window: Window) -> Iterator[None]:
        """Yield once, for the window's work to be done, and then add its figures to the reading."""

    def take(self, turn: Turn) -> list[Figure]:
        server = self.scenario.adapt(turn.server(copy=bool(self.extensions)))
        with turn.warm(server, self.under(server)), connect(server, aside=True) as monitor:
            for extension in self.extensions:
                monitor.query(f"CREATE EXTENSION {extension}")
            reading = Reading(turn, server, monitor)
            self.scenario.run(server, turn.workload.load, partial(contextmanager(self.read), reading))
        return reading.figures


@dataclass
class Instructions(Metered):
    means: Mapping[str, str] = field(default_factory=dict)  # geometric means to add, each of windows with a prefix
    name = "instructions"

    def obstacle(self) -> str | None:
        return process.missing("valgrind", "vgdb") or super().obstacle()

    def under(self, server: Server) -> Command:
        return callgrind.command(server.scratch)

    def read(self, reading: Reading, window: Window) -> Iterator[None]:
        with reading.lasting_backends() as pids:
            for pid in pids:
                callgrind.start(reading.server.scratch, pid)
            yield
            profiles = [callgrind.dump(reading.server.scratch, pid) for pid in pids]
        total = sum(map(callgrind.instructions, profiles))
        reading.figures.append(Figure(window.label(f"instructions a {window.unit}"), total / window.count))
        keep_profile(reading.turn, window, max(profiles, key=callgrind.instructions))

    def take(self, turn: Turn) -> list[Figure]:
        figures = super().take(turn)
        return figures + [
            Figure(f"geometric mean of {name}",
                   geometric_mean(figure.value for figure in figures if f", {prefix}" in figure.label))
            for name, prefix in self.means.items()]


def level_figure(window: Window, statements: int, counts: Mapping[tuple[str, str], int]) -> Figure:
    """From the growth of each counter, by mechanism and name, over so many statements that have a plan."""
    def share(count: int) -> float:
        return 100 * count / statements

    hits = {level: counts.get(("plan_cache_entries", counter), 0) for counter, level in LEVELS.items()}
    levels = {level: share(count) for level, count in hits.items()}
    declines = Counter({name.removeprefix("declined_"): count for (mechanism, name), count in counts.items()
                        if mechanism == "plan_cache_entries" and name.startswith("declined_")})
    kept = share(counts.get(("executor_reuse", "hits"), 0))
    note = ", ".join(f"{name} {value:.0f}%" for name, value in (*levels.items(), ("kept executor", kept)) if value)
    if reasons := [f"{name} {share(count):.0f}%" for name, count in (+declines).most_common(REASONS_SHOWN)]:
        note = f"{note}; declined: {', '.join(reasons)}".lstrip("; ")
    return Figure(window.label("% not planned again"), levels["bounded"] + levels["same estimates"], note=note,
                  detail={"statements": statements, "levels": levels,
                          "counters": {".".join(key): count for key, count in counts.items() if count}})


@dataclass
class Levels(Metered):
    """The share of the statements that have a plan, which each level of the plan cache served."""

    texts: bool = False  # if so, results.json gets each statement with its calls
    name = "levels"
    abreast_only = True
    extensions = ("abreast", "pg_stat_statements")

    @staticmethod
    def _counters(monitor: Session) -> dict[tuple[str, str], int]:
        rows = monitor.query("SELECT mechanism, counter, server - session FROM abreast_counters "
                             "WHERE mechanism ~ '^(plan_cache|executor)'")
        return {(group, name): int(count) for group, name, count in rows}

    def read(self, reading: Reading, window: Window) -> Iterator[None]:
        monitor = reading.monitor
        monitor.query("SELECT pg_stat_statements_reset()")
        before = self._counters(monitor)
        yield
        counts = {key: count - before[key] for key, count in self._counters(monitor).items()}
        calls = [(int(count), text) for count, text in monitor.query(CALLS)]
        if not calls:
            raise BenchError("pg_stat_statements saw no statement")
        figure = level_figure(window, sum(count for count, _ in calls), counts)
        reading.figures.append(replace(figure, detail={**(figure.detail or {}), "calls": calls}) if self.texts
                               else figure)

    def take(self, turn: Turn) -> list[Figure]:
        build = turn.build.preloading("pg_stat_statements")
        build = replace(build, settings={**build.settings, "pg_stat_statements.track_utility": "off"})
        return super().take(replace(turn, build=build))


class ProcessorTime(Metered):
    """The time that the kernel gave the backends, in user space and in itself."""

    name = "cpu"
    noisy = True

    def obstacle(self) -> str | None:
        return super().obstacle() if Path("/proc/self/schedstat").exists() else "it needs Linux's schedstat"

    def read(self, reading: Reading, window: Window) -> Iterator[None]:
        def nanoseconds() -> int:
            return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in pids)

        with reading.lasting_backends() as pids:
            before = nanoseconds()
            yield
            spent = nanoseconds() - before
        reading.figures.append(Figure(window.label(f"server CPU µs a {window.unit}"), spent / 1000 / window.count,
                                      detail=reading.server.memory_detail()))


class PrivateMemory(Metered):
    """What the sessions hold at the end of a window."""

    name = "memory"

    def obstacle(self) -> str | None:
        return super().obstacle() if Path("/proc/self/status").exists() else "it needs Linux"

    def read(self, reading: Reading, window: Window) -> Iterator[None]:
        with reading.lasting_backends() as pids:
            yield
            statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
        kilobytes = sum(map(int, re.findall(r"^RssAnon:\s*(\d+)", statuses, re.MULTILINE)))
        reading.figures.append(Figure(window.label("private MB"), kilobytes / 1024))
