"""What NOTIFY costs a transaction that inserts a row."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from .client import connect
from .datasets import Dataset
from .measures import clients_label
from .model import Figure, Measure, Turn, Workload
from .pgbench import Load, Run
from .process import BenchError
from .server import Server

NOTIFIERS = 32

MESSAGES = Dataset("messages", "CREATE TABLE message (sender int NOT NULL, body text NOT NULL);")
_INSERT = "INSERT INTO message VALUES (:client_id, 'news')"
# Both are one statement, so that they differ in nothing but the notification.
SILENT = Load(f"{_INSERT} RETURNING body;\n", writes=True)
NOTIFYING = Load(f"{_INSERT} RETURNING pg_notify('messages', body);\n", writes=True)

# Whoever flushes first sleeps for 1 ms, so that a fast disk stands in for an ordinary one.
SLOW_FLUSH = {"fsync": "on", "synchronous_commit": "on", "commit_delay": "1000", "commit_siblings": "0"}
NO_FLUSH = {"fsync": "off", "synchronous_commit": "off"}


@contextmanager
def listening(server: Server) -> Iterator[None]:
    """A session listens for the length of the block, and must get a notification for each row that is added."""
    rows = "SELECT count(*) FROM message"
    before = int(server.sql(rows))
    with connect(server, aside=True) as listener, ThreadPoolExecutor(1) as pool:
        listener.query("LISTEN messages")
        heard = pool.submit(listener.notifications_until, "the end")
        try:
            yield
        finally:
            server.sql("NOTIFY messages, 'the end'")
        if heard.result() != (added := int(server.sql(rows)) - before):
            raise BenchError(f"the listener got {heard.result()} notifications for {added} rows")


@dataclass
class ShareWithoutNotify(Measure):
    """The rate of the inserts with NOTIFY and then without it, from one server."""

    clients: tuple[int, ...] = (NOTIFIERS,)  # --clients wins
    listener: bool = False
    name = "throughput"
    noisy = True

    def take(self, turn: Turn) -> list[Figure]:
        sizes = turn.sizes
        counts = sizes.clients if sizes.clients_chosen else self.clients
        figures = []
        with turn.warm(turn.server()) as server:
            if warm_up := sizes.duration // 3:
                server.pgbench(NOTIFYING, Run(counts[-1], seconds=warm_up))
            for clients in counts:
                run = Run(clients, sizes.duration)
                with listening(server) if self.listener else nullcontext():
                    rate = server.pgbench(NOTIFYING, run)
                limit = server.pgbench(SILENT, run)
                figures += [Figure(f"{what}, {clients_label(clients)}", value) for what, value in (
                    ("commits a second with NOTIFY", rate), ("commits a second without", limit),
                    ("% of the rate without", 100 * rate / limit))]
        return figures


NOTIFY_WORKLOADS = tuple(
    Workload(name, f"inserts with NOTIFY beside inserts without, {clause}", NOTIFYING, (measure,), MESSAGES, settings,
             group="notifications")
    for name, clause, measure, settings in (
        ("notify", "with a flush of 1 ms", ShareWithoutNotify(), SLOW_FLUSH),
        ("notify-listener", "with that flush and a listener", ShareWithoutNotify(listener=True), SLOW_FLUSH),
        ("notify-unflushed", "with no flush to share", ShareWithoutNotify((1, NOTIFIERS)), NO_FLUSH)))
