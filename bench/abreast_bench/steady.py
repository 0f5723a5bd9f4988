"""Rates of loads whose connections last from the warm-up to the end, and which take short turns on one server.

A new run of pgbench would get new backends, which have yet to map the pool, unless the build has parked some. So each
load has one pgbench, which is stopped by a signal when it is not its turn. Its reports of progress give the counts.
"""

import os
import re
import select
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Literal

from . import process
from .measures import clients_label
from .model import Figure, Measure, Sizes, Turn
from .pgbench import Load, Run
from .process import BenchError
from .server import Server

SLICE = 0.2  # seconds; the machine's speed hardly drifts in one, and refilling the processor's caches takes far less
ENDLESS = 10**6  # seconds
REPORT = re.compile(r"progress: ([\d.]+) s, ([\d.]+) tps, ")


@dataclass
class Record:
    """What one pgbench has reported, and when it was allowed to run. Times are in seconds since the epoch."""

    reports: list[tuple[float, float]] = field(default_factory=list)  # the time, and the rate since the one before
    slices: list[tuple[float, float]] = field(default_factory=list)  # the start and the end

    def add(self, line: str) -> None:
        if "setting random seed" in line:
            return
        if not (report := REPORT.match(line)) or re.search(r", [1-9]\d* failed", line):
            raise BenchError(f"pgbench failed: {line}")
        self.reports.append((float(report[1]), float(report[2])))

    def seconds(self) -> float:
        """For which it ran between its first report and its last."""
        first, last = self.reports[0][0], self.reports[-1][0]
        return sum(max(min(end, last) - max(start, first), 0) for start, end in self.slices)

    def rate(self) -> float:
        """pgbench's own rates are by the clock, which does not stop with it."""
        return sum(rate * (now - before)
                   for (before, _), (now, rate) in zip(self.reports, self.reports[1:])) / self.seconds()


class Sender:
    """One pgbench."""

    def __init__(self, child: process.Child) -> None:
        assert child.popen.stderr
        self._popen, self._pipe = child.popen, child.popen.stderr.fileno()
        self._unread = ""
        self.record = Record()

    def send(self, seconds: float = 0) -> None:
        """Let it run for so long, or else until its next report."""
        start = time.time()
        self._popen.send_signal(signal.SIGCONT)
        time.sleep(seconds)
        reported = select.select([self._pipe], [], [], 0 if seconds else None)[0]
        self._popen.send_signal(signal.SIGSTOP)
        self.record.slices.append((start, time.time()))
        if reported:
            if not (text := os.read(self._pipe, 1 << 16)):
                raise BenchError("pgbench ended early")
            *lines, self._unread = (self._unread + text.decode(errors="replace")).split("\n")
            for line in lines:
                self.record.add(line)


@contextmanager
def warm_senders(server: Server, loads: Sequence[Load], clients: int, duration: int,
                 least: int = 1) -> Iterator[list[Sender]]:
    """Each load is first sent alone, for a third of the duration and at least so many seconds."""
    with ExitStack() as stack:
        senders = []
        for load in loads:
            command = [*server.pgbench_command(load, Run(clients, ENDLESS, seed=clients)),
                       "--progress=1", "--progress-timestamp"]
            senders.append(Sender(stack.enter_context(process.started(command, server.client_environment))))
            while len(senders[-1].record.reports) < max(duration // 3, least):
                senders[-1].send()
        yield senders


def rates(senders: Sequence[Sender], seconds: int) -> list[float]:
    """The transactions a second of each, over about so many seconds from its last report."""
    for sender in senders:
        sender.record = Record(sender.record.reports[-1:], sender.record.slices[-1:])
    while min(sender.record.seconds() for sender in senders) < seconds - SLICE:
        for sender in senders:
            sender.send(SLICE if len(senders) > 1 else 0)
    return [sender.record.rate() for sender in senders]


@dataclass
class Throughput(Measure):
    """Transactions a second, perhaps beside a second load from a quarter as many clients."""

    clients: Literal["all", "most"] | tuple[int, ...] = "most"  # of the default counts, or these; --clients wins
    beside: Load | None = None
    least_scale: int = 1
    name = "throughput"
    noisy = True

    def counts(self, sizes: Sizes) -> tuple[int, ...]:
        """Of clients."""
        if sizes.clients_chosen or self.clients == "all":
            return sizes.clients
        return self.clients if isinstance(self.clients, tuple) else sizes.clients[-1:]

    def take(self, turn: Turn) -> list[Figure]:
        seconds, figures = turn.sizes.duration, []
        scale = max(turn.sizes.scale, self.least_scale)
        with turn.warm(turn.server(scale, copy=bool(self.beside and self.beside.writes))) as server:
            for clients in self.counts(turn.sizes):
                # Abreast takes more than a second to collapse even the smallest pool into huge pages.
                with (warm_senders(server, [turn.workload.load], clients, seconds, least=2) as senders,
                      self._other_load(server, clients, seconds)):
                    (rate,) = rates(senders, seconds)
                server.await_idle(turn.workload.idle)
                figures.append(Figure(f"transactions a second, {clients_label(clients)}", rate, clients,
                                      server.memory_detail()))
        return figures

    @contextmanager
    def _other_load(self, server: Server, clients: int, seconds: int) -> Iterator[None]:
        if not self.beside:
            yield
            return
        command = server.pgbench_command(self.beside, Run(max(clients // 4, 1), seconds, seed=0))
        with process.started(command, server.writable.client_environment) as beside:
            yield
            beside.finish()
