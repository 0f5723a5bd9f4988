"""Throughput as sysbench measures it."""

import re
from dataclasses import dataclass

from . import process
from .measures import clients_label
from .model import Figure, Measure, Turn
from .process import BenchError

ROWS_PER_SCALE = 10_000


def parse_rate(output: str) -> float:
    rate = re.search(r"^ +transactions: +\d+ +\(([\d.]+) per sec\.\)", output, re.MULTILINE)
    if not rate:
        raise BenchError(f"sysbench reported no throughput:\n{output}")
    return float(rate[1])


@dataclass
class Sysbench(Measure):
    """Transactions a second of the sysbench test that the workload's load names."""

    name = "throughput"
    noisy = True

    def obstacle(self) -> str | None:
        return process.missing("sysbench")

    def take(self, turn: Turn) -> list[Figure]:
        sizes = turn.sizes
        counts = sizes.clients if sizes.clients_chosen else sizes.clients[-1:]
        with turn.server(copy=True).running() as server:
            environment = server.client_environment
            command = ["sysbench", turn.workload.load.script, "--db-driver=pgsql", "--pgsql-db=postgres",
                       f"--pgsql-host={environment['PGHOST']}", f"--pgsql-port={environment['PGPORT']}",
                       f"--pgsql-user={server.sql('SELECT session_user')}", "--rand-seed=1", "--rand-type=uniform",
                       f"--table-size={ROWS_PER_SCALE * sizes.scale}"]
            process.run(*command, "prepare")
            server.sql("VACUUM ANALYZE")
            return [Figure(f"transactions a second, {clients_label(clients)}",
                           parse_rate(process.run(*command, f"--threads={clients}", f"--time={sizes.duration}", "run")),
                           clients) for clients in counts]
