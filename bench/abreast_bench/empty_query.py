"""How near a load comes to the rate of a query that does nothing."""

from dataclasses import dataclass, replace

from .loopback import Loopback
from .measures import clients_label
from .model import Figure, Measure, Turn
from .steady import rates, warm_senders


@dataclass
class ShareOfEmptyQuery(Measure):
    """The workload's rate and the empty query's, in short turns on one server, by the same protocol."""

    tcp: bool = False
    name = "throughput"
    noisy = True

    def take(self, turn: Turn) -> list[Figure]:
        sizes, load = turn.sizes, turn.workload.load
        counts = sizes.clients if sizes.clients_chosen else sizes.clients[-1:]
        server = turn.server(sizes.scale, copy=self.tcp)
        room = max(int(server.settings["max_connections"]), 3 * max(counts))  # both loads are connected at once
        server = replace(server, settings={**server.settings, "max_connections": str(room)})
        loads = (load, replace(load, script=";\n", builtin=False))
        figures = []
        with turn.warm(Loopback.of(server) if self.tcp else server) as server:
            for clients in counts:
                with warm_senders(server, loads, clients, sizes.duration) as senders:
                    rate, limit = rates(senders, sizes.duration)
                server.await_idle()
                figures += [Figure(f"{what}, {clients_label(clients)}", value) for what, value in (
                    ("lookups a second", rate), ("empty queries a second", limit),
                    ("% of the empty query's rate", 100 * rate / limit))]
        return figures
