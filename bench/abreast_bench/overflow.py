"""A long transaction whose subtransactions overflow its slot, and a table whose every row sends stock to pg_subtrans.

A reader looks a transaction ID up there only if its snapshot has overflowed and the ID lies between the snapshot's
xmin and xmax. So the long transaction changes half of the rows, and short ones change the others after it, and commit.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from . import process
from .client import connect
from .datasets import Dataset
from .pgbench import Load
from .server import Server

SUBTRANSACTIONS = 100  # a slot has room for 64
ROWS_EACH = 500
ROWS = SUBTRANSACTIONS * ROWS_EACH

# Each page has room for a second version of all its rows.
LEDGER = Dataset("ledger", f"""
    CREATE TABLE ledger (id int PRIMARY KEY, balance int NOT NULL) WITH (fillfactor = 45);
    INSERT INTO ledger SELECT id, 0 FROM generate_series(0, {ROWS - 1}) id;
""")
LEDGER_LOOKUP = Load(f"\\set id random(0, {ROWS - 1})\nSELECT balance FROM ledger WHERE id = :id;\n")


def _updates(parity: int) -> list[str]:
    return [f"UPDATE ledger SET balance = 1 WHERE id >= {first} AND id < {first + ROWS_EACH} AND id % 2 = {parity}"
            for first in range(0, ROWS, ROWS_EACH)]


def _settle(server: Server) -> None:
    """Have the server see all changes and set its hint bits, so that no reader needs to ask for a commit's status."""
    lsn = server.writable.sql("CHECKPOINT", "SELECT pg_current_wal_flush_lsn()")
    if server is not server.writable:
        process.wait_until(lambda: server.sql(f"SELECT pg_last_wal_replay_lsn() >= '{lsn}'") == "t", "replay")
        server.sql("CHECKPOINT")  # a standby sets no hint bit for a commit beyond its minimum recovery point
    server.sql("SELECT sum(balance) FROM ledger")


def subtrans_lookups(server: Server) -> int:
    """Since the transaction was opened. It must have ended, as must every reader."""
    server.await_idle()
    return int(server.sql("SELECT blks_hit + blks_read FROM pg_stat_slru WHERE name = 'subtransaction'"))


@contextmanager
def open_transaction(server: Server) -> Iterator[None]:
    """Keep the long transaction open for the length of the block, on the server or on its primary."""
    with connect(server.writable, aside=True) as long:
        long.query("BEGIN")
        for update in _updates(0):
            long.query(f"SAVEPOINT step; {update}; RELEASE step")
        server.writable.sql(*_updates(1))
        _settle(server)
        # A backend adds its counts as it ends, and the long transaction's own are too few to matter.
        server.await_idle(others=int(server is server.writable))
        server.sql("SELECT pg_stat_reset_slru('subtransaction')")
        yield
