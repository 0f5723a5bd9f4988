"""The meters for clients that come and go. They count the postmaster and every backend, living, parked or dead."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import callgrind, family, process
from .client import Session, connect
from .family import Family
from .meters import REASONS_SHOWN, Reading, keep_profile
from .model import Figure, Measure, Turn
from .process import BenchError, Command
from .server import Server
from .windows import Scenario, Window

# The extension is rolled back, since the data need not be a copy.
COUNTERS = ("BEGIN; CREATE EXTENSION abreast; "
            "SELECT counter, server FROM abreast_counters WHERE mechanism = 'parked_backends'; ROLLBACK")
# The catalogs too, which no backend before the window need have read.
PREWARM = "SELECT sum(pg_prewarm(oid)) FROM pg_class WHERE relkind IN ('r', 'i', 't', 'S') AND relpersistence = 'p'"
NOT_MEASURED = "SELECT pid FROM pg_stat_activity WHERE backend_type <> 'client backend' OR pid = pg_backend_pid()"


def _settle(reading: Reading) -> None:
    process.wait_until(lambda: not reading.backends(), "the measured sessions to end")
    Family(reading.server.postmaster).await_sleep()


def arrivals_note(counts: Counter[str], window: Window) -> str:
    """What became of the connections and their processes, from the growth of the counters."""
    return ", ".join(f"{name} {count / window.count:.2f}" for name, count in counts.most_common(REASONS_SHOWN + 2))


@dataclass
class AllProcessorTime(Measure):
    """The time that the kernel gave all of the server's processes, in user space and in itself."""

    scenario: Scenario
    name = "all-cpu"
    noisy = True

    def obstacle(self) -> str | None:
        return self.scenario.obstacle() if Path("/proc/self/schedstat").exists() else "it needs Linux's schedstat"

    def take(self, turn: Turn) -> list[Figure]:
        def counters(monitor: Session) -> Counter[str]:
            return Counter({name: int(count) for name, count in monitor.query(COUNTERS)} if turn.build.parks else {})

        @contextmanager
        def meter(window: Window) -> Iterator[None]:
            processes, counts = Family(server.postmaster), counters(reading.monitor)
            _settle(reading)
            before = processes.nanoseconds()
            yield
            _settle(reading)
            spent = processes.nanoseconds() - before
            counts = counters(reading.monitor) - counts
            reading.figures.append(Figure(window.label(f"server CPU µs a {window.unit}"), spent / 1000 / window.count,
                                          detail={"counters": dict(counts)}, note=arrivals_note(counts, window)))

        with turn.running(self.scenario.adapt(turn.server())) as server, connect(server, aside=True) as monitor:
            monitor.query(PREWARM)
            reading = Reading(turn, server, monitor)
            self.scenario.run(server, turn.workload.load, meter)
        return reading.figures


@dataclass
class AllInstructions(Measure):
    """Those of the postmaster, and of each backend that lives during a window.

    valgrind takes seconds for a new process. A server that parks none has nothing to keep from the warm-up but its
    data, so it gets the warm-up at full speed, and is then started again under valgrind.
    """

    scenario: Scenario
    name = "all-instructions"

    def obstacle(self) -> str | None:
        return process.missing("valgrind", "vgdb") or self.scenario.obstacle()

    @staticmethod
    def _tell_living(reading: Reading, order: callgrind.Order) -> set[int]:
        """Returns the processes that it told. A parked one may exit at any moment."""
        _settle(reading)
        others = {int(pid) for pid, in reading.monitor.query(NOT_MEASURED)}
        pids = Family(reading.server.postmaster).states().keys() - others
        for pid in sorted(pids):
            try:
                order(reading.server.scratch, pid)
            except BenchError:
                if family.exists(pid):
                    raise
        return pids

    def _read(self, reading: Reading, window: Window) -> Iterator[None]:
        folder = reading.server.scratch
        old = self._tell_living(reading, callgrind.start)
        for profile in callgrind.profiles(folder):
            profile.unlink()
        yield
        self._tell_living(reading, callgrind.dump)
        profiles = callgrind.profiles(folder)
        counts = {profile: callgrind.instructions(profile) for profile in profiles}
        total, new = sum(counts.values()), len(set(profiles.values()) - old)
        reading.figures.append(Figure(window.label(f"instructions a {window.unit}"), total / window.count,
                                      detail={"new_processes": new},
                                      note=f"{new / window.count:.3g} new processes a {window.unit}"))
        keep_profile(reading.turn, window, max(counts, key=counts.__getitem__))

    def take(self, turn: Turn) -> list[Figure]:
        def start(under: Command) -> Reading:
            stack.enter_context(turn.running(server, under))
            monitor = stack.enter_context(connect(server, aside=True))
            monitor.query(PREWARM)
            return Reading(turn, server, monitor, figures)

        @contextmanager
        def meter(window: Window) -> Iterator[None]:
            reading = first
            if not turn.build.parks:
                stack.close()
                reading = start(valgrind)
            yield from self._read(reading, window)

        server: Server = self.scenario.adapt(turn.server())
        valgrind = callgrind.command(server.scratch, forks=True)
        figures: list[Figure] = []
        with ExitStack() as stack:
            first = start(valgrind if turn.build.parks else ())
            if turn.build.parks:
                # valgrind translates all anew when it starts to count. Later, that could outlast a parked process.
                callgrind.start(server.scratch, server.postmaster)
            self.scenario.run(server, turn.workload.load, meter)
        return figures
