"""How near a load comes to the rate of a query that does nothing."""

from dataclasses import dataclass, replace

from .loopback import Loopback
from .measures import clients_label
from .model import Figure, Measure, Turn
from .pgbench import Run


@dataclass
class ShareOfEmptyQuery(Measure):
    """The workload's rate and then the empty query's, from one server, by the same protocol."""

    tcp: bool = False
    name = "throughput"
    noisy = True

    def take(self, turn: Turn) -> list[Figure]:
        sizes, load = turn.sizes, turn.workload.load
        counts = sizes.clients if sizes.clients_chosen else sizes.clients[-1:]
        server = turn.server(sizes.scale, copy=self.tcp)
        figures = []
        with turn.warm(Loopback.of(server) if self.tcp else server) as server:
            if warm_up := sizes.duration // 3:
                server.pgbench(load, Run(counts[-1], seconds=warm_up, seed=0))
            for clients in counts:
                rate, limit = (server.pgbench(each, Run(clients, sizes.duration, seed=clients))
                               for each in (load, replace(load, script=";\n", builtin=False)))
                figures += [Figure(f"{what}, {clients_label(clients)}", value) for what, value in (
                    ("lookups a second", rate), ("empty queries a second", limit),
                    ("% of the empty query's rate", 100 * rate / limit))]
        return figures
