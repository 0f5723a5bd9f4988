"""The throughput of a load whose point is writing."""

from dataclasses import dataclass, replace

from . import disk
from .measures import clients_label
from .model import Figure, Turn
from .steady import Throughput, rates, warm_senders

# How the labels end.
DEFAULTS = "PostgreSQL's defaults"
UNFLUSHED = "fsync, synchronous_commit and autovacuum off"

TURNED_OFF = ("fsync", "synchronous_commit", "autovacuum")


@dataclass
class WriteThroughput(Throughput):
    """With PostgreSQL's defaults for WAL, checkpoints and autovacuum, and then with TURNED_OFF on the same server."""

    unflushed: bool = True  # whether to take the second figure

    def take(self, turn: Turn) -> list[Figure]:
        return [figure for clients in self.counts(turn.sizes) for figure in self._take_at(turn, clients)]

    def _take_at(self, turn: Turn, clients: int) -> list[Figure]:
        label, seconds = f"transactions a second, {clients_label(clients)}", turn.sizes.duration
        server = replace(turn.server(turn.sizes.scale), durable=True)
        disk.settle(server.data)
        flush = disk.flush_ms(server.scratch)
        with turn.warm(server):
            detail = server.memory_detail() | {"flush_ms": flush, "seconds": seconds}
            with warm_senders(server, [turn.workload.load], clients, seconds) as senders:
                figures = [Figure(f"{label}, {DEFAULTS}", rates(senders, seconds)[0], clients, detail,
                                  f"a flush takes {flush:.2g} ms")]
                # Even without the second figure, since it spares the shutdown its flushes.
                server.sql(*(f"ALTER SYSTEM SET {name} = off" for name in TURNED_OFF), "SELECT pg_reload_conf()")
                if self.unflushed:  # with no count of clients, it stays out of the plot
                    figures.append(Figure(f"{label}, {UNFLUSHED}", rates(senders, seconds)[0]))
        return figures
