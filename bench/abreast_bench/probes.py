"""Functions from a running server to a number, for measures.Probe."""

from .pgbench import Load, Run
from .server import Server

PAGES_READ = "read_bytes / current_setting('block_size')::numeric"
PAGES_WRITTEN = "write_bytes / current_setting('block_size')::numeric"
PAGES_ADDED = "extend_bytes / current_setting('block_size')::numeric"

# Single-row inserts that fill 100 MB, at eight rows a page. The loop is in the server only to save time.
GROW_100_MB = """DO $$ BEGIN
    FOR i IN 1..102400 LOOP
        INSERT INTO events VALUES (i, repeat('x', 950));
    END LOOP;
END $$"""
# Values that fill 16 MB of the TOAST table, at one a page.
GROW_TOAST_16_MB = "INSERT INTO events SELECT id, repeat('x', 7980) FROM generate_series(1, 2048) id"


def _reset_io(server: Server) -> None:
    server.await_idle()
    server.sql("SELECT pg_stat_reset_shared('io')")


def _backend_io(server: Server, expression: str) -> float:
    """The sum of an expression over what client backends did to relations since _reset_io."""
    server.await_idle()
    return float(server.sql(f"SELECT sum({expression}) FROM pg_stat_io "
                            "WHERE backend_type = 'client backend' AND object = 'relation'"))


def misses(server: Server, load: Load, clients: int) -> float:
    """Pool misses a transaction. Misses an access would punish a build for making fewer accesses."""
    each = 3200 * server.scale // clients  # about twenty for each page of the pool
    server.pgbench(load, Run(clients, transactions=each // 2, seed=1))
    _reset_io(server)
    server.pgbench(load, Run(clients, transactions=each, seed=2))
    return _backend_io(server, PAGES_READ) / (each * clients)


def pages_read(server: Server, load: Load) -> float:
    """Pages a transaction that a new session finds in the pool, which holds them all."""
    transactions = 4000
    _reset_io(server)
    server.pgbench(load, Run(transactions=transactions))
    return _backend_io(server, "hits") / transactions


def backend_writes(server: Server, load: Load) -> float:
    """Pages a transaction that the background writer left to backends, at a rate that any machine keeps."""
    clients, each, rate = 4, 500, 500
    pool = int(server.sql("SELECT setting FROM pg_settings WHERE name = 'shared_buffers'"))
    server.pgbench(load, Run(clients, transactions=pool // clients, seed=1))  # fills the pool with dirty pages
    _reset_io(server)
    server.pgbench(load, Run(clients, transactions=each, seed=2, rate=rate))
    return _backend_io(server, PAGES_WRITTEN) / (each * clients)


def extensions_per_page(server: Server, load: Load) -> float:
    """File extensions for each page added, while a table grows from 100 to 200 MB."""
    server.sql(GROW_100_MB)
    _reset_io(server)
    server.sql(GROW_100_MB)
    return _backend_io(server, "extends") / _backend_io(server, PAGES_ADDED)


def toast_extensions_per_page(server: Server, load: Load) -> float:
    """File extensions for each page added, while a TOAST table grows from 16 to 32 MB."""
    server.sql("ALTER TABLE events ALTER payload SET STORAGE EXTERNAL", GROW_TOAST_16_MB)
    _reset_io(server)
    server.sql(GROW_TOAST_16_MB)
    return _backend_io(server, "extends") / _backend_io(server, PAGES_ADDED)


def spare_percent(server: Server, load: Load) -> float:
    """The share of a 200 MB table's pages that hold no row."""
    server.sql(GROW_100_MB, GROW_100_MB)
    used = int(server.sql("SELECT count(DISTINCT (ctid::text::point)[0]) FROM events"))
    pages = int(server.sql("SELECT pg_relation_size('events') / current_setting('block_size')::int"))
    return 100 * (pages - used) / pages
