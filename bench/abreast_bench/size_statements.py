"""What the statistics of statements cost on a server that allows 5,000 connections."""

import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from statistics import median

from .client import Session, connect
from .datasets import Dataset
from .idle import allow_files
from .losing import Steps
from .meters import Instructions
from .model import WITH_STATEMENTS, Figure, Measure, Turn, Workload
from .server import Server
from .windows import NO_SCRIPT, Meter, Window

ENTRIES = 1000
VICTIMS = ENTRIES // 20  # an eviction takes 5%
SESSIONS = 4900
EXECUTIONS = 12  # by each of them: enough to be given slots
IDLE_SECONDS = 2  # after which the sessions count as idle
SAMPLES = 9
THREADS = 8  # that open, use and close the sessions
SETTINGS = {**WITH_STATEMENTS, "max_connections": "5000", "pg_stat_statements.max": str(ENTRIES)}

TAGS = Dataset("tags", """
    CREATE TABLE tag (id int PRIMARY KEY, name text);
    INSERT INTO tag SELECT g, md5(g::text) FROM generate_series(1, 1000) g;
""")


def _new_lookups() -> Iterator[str]:
    """A table's alias is a part of the query id."""
    return (f"SELECT name FROM tag AS t{number} WHERE id = 1" for number in count())


def _send_new(server: Server, meter: Meter) -> None:
    texts = _new_lookups()
    with connect(server) as session:
        for _ in range(ENTRIES + VICTIMS):
            session.query(next(texts))
        with meter(Window(count=ENTRIES, unit="statement")):
            for _ in range(ENTRIES):
                session.query(next(texts))


class MemoryAtStart(Measure):
    """The shared memory that the server asks for, and how much of it the postmaster has touched."""

    name = "shared-memory"
    difference = True

    def obstacle(self) -> str | None:
        return None if Path("/proc/self/status").exists() else "it needs Linux"

    def take(self, turn: Turn) -> list[Figure]:
        with turn.server().running() as server:
            size = server.sql("SELECT setting FROM pg_settings WHERE name = 'shared_memory_size'")
            touched = re.findall(r"^RssShmem:\s*(\d+)", Path(f"/proc/{server.postmaster}/status").read_text(), re.M)
        return [Figure("shared MB", int(size)), Figure("shared MB touched at the start", int(touched[0]) / 1024)]


def _microseconds(session: Session, text: str) -> float:
    """The processor time that a statement takes in its backend. The kernel adds it up when the backend sleeps."""
    def spent() -> int:
        while Path(f"/proc/{session.pid}/stat").read_text().rpartition(") ")[2].startswith("R"):
            time.sleep(0.001)
        return int(Path(f"/proc/{session.pid}/schedstat").read_text().split()[0])

    before = spent()
    session.query(text)
    return (spent() - before) / 1000


class AfterManySessions(Measure):
    """An eviction and a read of the view, each by a new session, which has yet to map whatever it touches.

    Connecting takes most of the time, so one server gives all the samples, and there are no pairs.
    """

    name = "cpu"

    def obstacle(self) -> str | None:
        return None if Path("/proc/self/schedstat").exists() else "it needs Linux's schedstat"

    def take(self, turn: Turn) -> list[Figure]:
        def evictions() -> int:
            return int(monitor.query("SELECT dealloc FROM pg_stat_statements_info")[0][0])

        def eviction(session: Session) -> float:
            before = evictions()
            while True:
                spent = _microseconds(session, next(texts))
                if evictions() > before:
                    return spent

        def first_read(session: Session) -> float:
            session.query("SET pg_stat_statements.track = none")
            return _microseconds(session, "SELECT count(*) FROM pg_stat_statements")

        def sample(action: Callable[[Session], float]) -> float:
            with connect(server) as session:
                return action(session)

        def figures(state: str) -> list[Figure]:
            evicting = [sample(eviction) for _ in range(SAMPLES)]
            reading = [sample(first_read) for _ in range(SAMPLES)]
            return [Figure(f"server CPU µs, {what}, {SESSIONS:,} sessions {state}", value) for what, value in (
                ("the first eviction", evicting[0]), ("an eviction", median(evicting)),
                ("a session's first read of the view", median(reading)))]

        def opened(own: ExitStack) -> Session:
            return own.enter_context(connect(server))

        def work(session: Session) -> None:
            session.query("SELECT 1;" * EXECUTIONS)

        texts = _new_lookups()
        allow_files(SESSIONS)
        with turn.server().running() as server, connect(server, aside=True) as monitor:
            monitor.query("CREATE EXTENSION pg_stat_statements")
            with connect(server) as filler:
                for _ in range(ENTRIES - VICTIMS // 2):
                    filler.query(next(texts))
            with ExitStack() as stack, ThreadPoolExecutor(THREADS) as threads:
                stacks = [stack.enter_context(ExitStack()) for _ in range(SESSIONS)]
                sessions = list(threads.map(opened, stacks))
                list(threads.map(work, sessions))
                time.sleep(IDLE_SECONDS)
                idle = figures("idle")
                list(threads.map(work, sessions))  # so that they end with counts in their slots
                list(threads.map(ExitStack.close, stacks))
            return idle + figures("gone")


STATEMENT_SIZE_WORKLOADS = tuple(
    Workload(name, f"{description}, with pg_stat_statements and max_connections = 5000", NO_SCRIPT, (measure,),
             TAGS, SETTINGS, default=default, group="size")
    for name, description, measure, default in (
        ("start-pgss", "a server that has just started", MemoryAtStart(), True),
        ("new-statements-pgss", "lookups that each have a new query id", Instructions(Steps(_send_new)), True),
        ("many-sessions-pgss", f"evictions and reads of the view beside {SESSIONS:,} sessions, and after them",
         AfterManySessions(), False),
    ))
