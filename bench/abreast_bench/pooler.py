"""Clients that connect for each transaction, with pgbouncer in front of stock."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

from . import process
from .measures import clients_label
from .model import Figure, Measure, Turn
from .pgbench import Run
from .process import BenchError
from .server import Server

CLIENTS = 8

# The rest is pgbouncer's default. The server does not log connections either.
CONFIGURATION = """
[databases]
postgres = host={folder} port={server_port}
[pgbouncer]
pool_mode = session
unix_socket_dir = {folder}
listen_port = {port}
max_client_conn = 10000
default_pool_size = 10000
auth_type = trust
auth_file = {users}
log_connections = 0
log_disconnections = 0
"""


def _program() -> str | None:
    return shutil.which("pgbouncer", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))


@contextmanager
def pooled(server: Server) -> Iterator[Server]:
    """The same server, through a pgbouncer that listens only beside its private socket."""
    front = replace(server, port=server.port + 1)
    users, configuration = server.scratch / "pgbouncer.users", server.scratch / "pgbouncer.ini"
    users.write_text(f'"{server.owner}" ""\n')
    configuration.write_text(CONFIGURATION.format(folder=server.socket_folder, server_port=server.port,
                                                  port=front.port, users=users))

    def listens() -> bool:
        if pgbouncer.has_ended():
            raise BenchError(f"pgbouncer ended early: {pgbouncer.finish()}")
        return front.socket.exists()

    try:
        with process.started([_program() or "pgbouncer", configuration]) as pgbouncer:
            process.wait_until(listens, "pgbouncer to listen")
            yield front
    finally:
        front.socket.unlink(missing_ok=True)


@dataclass
class ConnectionRate(Measure):
    """Transactions a second. Abreast never has a pool."""

    pool: bool = False  # in front of stock
    name = "throughput"
    noisy = True

    def obstacle(self) -> str | None:
        return "pgbouncer is not installed" if self.pool and not _program() else None

    def take(self, turn: Turn) -> list[Figure]:
        sizes, load = turn.sizes, turn.workload.load
        counts = sizes.clients if sizes.clients_chosen else (CLIENTS,)
        ending = ", stock behind pgbouncer" if self.pool else ""
        with (turn.warm(turn.server()) as server,
              pooled(server) if self.pool and turn.side == "stock" else nullcontext(server) as front):
            front.pgbench(load, Run(counts[-1], seconds=max(sizes.duration // 3, 1), seed=0))
            return [Figure(f"transactions a second, {clients_label(clients)}{ending}",
                           front.pgbench(load, Run(clients, sizes.duration, seed=clients))) for clients in counts]
