"""Loads whose cost must not grow with what is configured and unused: connections, the pool, or cached plans."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import ClassVar

from . import process
from .cache_budget import BUDGET_WORKLOAD
from .client import Session, connect
from .datasets import EMPTY, Dataset
from .idle import allow_files
from .meters import Instructions, ProcessorTime, Reading
from .model import Workload
from .pgbench import Load
from .server import Server
from .windows import NO_SCRIPT, Meter, Scenario, Window

MANY_CONNECTIONS = {"max_connections": "5000"}
CROWD = 4900
HOT_PAGES = 2000
TABLES = 800
ROUNDS = 5
RUNS_TO_CACHE = 12  # enough for a text to get an entry, a plan and an executor
SCRAPED_VIEWS = ("abreast_huge_pages", "abreast_counters", "abreast_size_cache", "abreast_cached_sizes",
                 "abreast_sweep_partitions", "abreast_statements", "abreast_server_cache_bytes()")

# Two rows of "wide" do not fit in a tenth of a page, so each has a page to itself, with room for its next version.
PAGES = Dataset("hot-pages", """
    CREATE TABLE wide (n int, padding char(500)) WITH (fillfactor = 10);
    CREATE TABLE one AS SELECT 1 AS n;
""")

SMALL_TABLES = Dataset("small-tables", f"""
    DO $$ BEGIN
        FOR i IN 1..{TABLES} LOOP
            EXECUTE format('CREATE TABLE used_%s (id int PRIMARY KEY, n int)', i);
            EXECUTE format('CREATE TABLE other_%s (id int, n int)', i);
            COMMIT;
        END LOOP;
    END $$;
""")


class ProcessorTimeInRounds(ProcessorTime):
    """For a scenario of one session that is slow to set up. It repeats its windows on a server that starts once."""

    noisy = False

    def read(self, reading: Reading, window: Window) -> Iterator[None]:
        # Reading the last window took a connection, whose backend must not be measured.
        process.wait_until(lambda: len(reading.backends()) == 1, "backends to end")
        yield from super().read(reading, window)


class OwnProcessorTime(ProcessorTimeInRounds):
    """The same for the extension's views, which stock lacks."""

    abreast_only = True
    extensions: ClassVar[tuple[str, ...]] = ("abreast",)


def _heat(session: Session, table: str) -> None:
    """Stock accepts the setting, and ignores it."""
    session.query(f"SET abreast.force_hot_pages = on; SELECT count(*) FROM {table}; RESET abreast.force_hot_pages")


def _write_hot_pages(session: Session, meter: Meter, rounds: int, clause: str = "") -> None:
    session.query("TRUNCATE wide")
    for _ in range(rounds):
        session.query(f"INSERT INTO wide SELECT n, '' FROM generate_series(1, {HOT_PAGES}) n")
        for name, statement in (("UPDATE", "UPDATE wide SET n = n + 1"), ("TRUNCATE", "TRUNCATE wide")):
            session.query("SELECT count(*) FROM wide")  # prunes, which would end a bias
            _heat(session, "wide")
            with meter(Window(name + clause, unit="statement")):
                session.query(statement)


@dataclass
class HotPageWrites(Scenario):
    rounds: int = ROUNDS

    def run(self, server: Server, load: Load, meter: Meter) -> None:
        with connect(server) as session:
            _write_hot_pages(session, meter, self.rounds)


class Crowd(Scenario):
    """Sessions that have each read a hot page, first idle and then gone."""

    def run(self, server: Server, load: Load, meter: Meter) -> None:
        allow_files(CROWD)
        with connect(server) as session:
            _heat(session, "one")
            with ExitStack() as stack:
                for _ in range(CROWD):
                    stack.enter_context(connect(server, aside=True)).query("TABLE one")
                _write_hot_pages(session, meter, ROUNDS, f", {CROWD:,} idle")
                for _ in range(ROUNDS):
                    for name, statement in (("pg_locks", "SELECT count(*) FROM pg_locks"),
                                            ("LOCK TABLE", "BEGIN; LOCK TABLE one; COMMIT")):
                        with meter(Window(f"{name}, {CROWD:,} idle", unit="statement")):
                            session.query(statement)
            _write_hot_pages(session, meter, ROUNDS, f", {CROWD:,} gone")


@dataclass
class IdleBesideAlterations(Scenario):
    """A session fills its caches and then idles. Its one statement afterwards takes in what it has yet to hear."""

    rounds: int = ROUNDS

    def run(self, server: Server, load: Load, meter: Meter) -> None:
        with connect(server) as idle, connect(server, aside=True) as owner:
            for turn in range(self.rounds):
                for table in range(1, TABLES + 1):
                    for key in range(RUNS_TO_CACHE):
                        idle.query(f"SELECT n FROM used_{table} WHERE id = {key}")
                for prefix, name in (("other", "tables that it has not read"), ("used", "tables that it has read")):
                    with meter(Window(name, TABLES, "change")):
                        for table in range(1, TABLES + 1):
                            owner.query(f"ALTER TABLE {prefix}_{table} ALTER n SET DEFAULT {turn}")
                        idle.query("SELECT 1")


class Scrapes(Scenario):
    def run(self, server: Server, load: Load, meter: Meter) -> None:
        with connect(server) as session:
            for view in SCRAPED_VIEWS:
                session.query(f"SELECT * FROM {view}")
                for _ in range(ROUNDS):
                    with meter(Window(view, unit="scrape")):
                        session.query(f"SELECT * FROM {view}")


SIZE_WORKLOADS = (
    Workload("size-hot-pages", "an UPDATE and a TRUNCATE of 2,000 hot pages, with max_connections = 5000",
             NO_SCRIPT, (Instructions(HotPageWrites(rounds=1)), ProcessorTimeInRounds(HotPageWrites())),
             PAGES, MANY_CONNECTIONS, group="size"),
    Workload("size-crowd", "the same, pg_locks and LOCK TABLE beside 4,900 idle sessions, and after they have gone",
             NO_SCRIPT, (ProcessorTimeInRounds(Crowd()),), PAGES, MANY_CONNECTIONS, default=False, group="size"),
    Workload("size-invalidations", "an idle session with full caches, while another sends 800 ALTER TABLEs",
             NO_SCRIPT, (Instructions(IdleBesideAlterations(rounds=1)), ProcessorTimeInRounds(IdleBesideAlterations())),
             SMALL_TABLES, MANY_CONNECTIONS, group="size"),
    Workload("size-scrapes", "the extension's views, with max_connections = 5000 and a pool of 16 GB",
             NO_SCRIPT, (OwnProcessorTime(Scrapes()),), EMPTY, {**MANY_CONNECTIONS, "shared_buffers": "16GB"},
             group="size"),
    BUDGET_WORKLOAD,
)
