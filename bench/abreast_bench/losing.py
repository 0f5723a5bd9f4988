"""The loads on which a cache can only lose, or is easily emptied. Abreast must stay near stock on each."""

import random
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count

from .client import Session, connect
from .datasets import Dataset
from .meters import Instructions, Levels, PrivateMemory
from .model import Workload
from .pgbench import Load
from .server import Server
from .windows import NO_SCRIPT, Meter, Scenario, Window

ROWS = 5000
WIDTHS = (11, 50, 200)
PARTITIONS = 200
BATCHED_ROWS = 290_000
WARM_UP = 30  # executions after which any statement that will be cached is
SELDOM = 16  # a few more than it takes for a text to get a plan
SERIAL = {"max_parallel_workers_per_gather": "0"}  # no meter counts a worker

LOSING = Dataset("losing", f"""
    CREATE TABLE item (id int PRIMARY KEY, shelf int, a int, b int, c int, d int, name text);
    INSERT INTO item SELECT g, g / 2000, g, g, g, g, md5(g::text) FROM generate_series(1, {ROWS}) g;
    CREATE TABLE other AS SELECT g AS id FROM generate_series(1, 100) g;

    CREATE TABLE batched (shelf int, tags int[]);
    INSERT INTO batched SELECT CASE WHEN g <= {BATCHED_ROWS} THEN 0 ELSE (g - {BATCHED_ROWS}) / 2000 + 1 END,
                               ARRAY[g, g, g, g] FROM generate_series(1, {BATCHED_ROWS} + 4000) g;
    CREATE INDEX ON batched (shelf);
    CREATE INDEX ON item (shelf);

    CREATE FUNCTION filter(place int, w int, x int, y int, z int) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
        PERFORM id FROM item WHERE shelf = place AND a > w AND b > x AND c > y AND d < z;
    END $$;

    CREATE TABLE parted (id int PRIMARY KEY, name text) PARTITION BY RANGE (id);
    DO $$ BEGIN
        FOR i IN 0..{PARTITIONS - 1} LOOP
            EXECUTE format('CREATE TABLE parted_%s PARTITION OF parted FOR VALUES FROM (%s) TO (%s)',
                           i, i * 1000, i * 1000 + 1000);
        END LOOP;
    END $$;
    INSERT INTO parted SELECT g, 'name' FROM generate_series(0, {PARTITIONS * 1000 - 1}) g;
""" + "".join(f"""
    CREATE TABLE wide_{width} AS SELECT g AS id, {', '.join(f'g AS c{n}' for n in range(1, width))}
        FROM generate_series(1, {ROWS}) g;
    ALTER TABLE wide_{width} ADD PRIMARY KEY (id);
""" for width in WIDTHS))

# In these, {n} makes a statement distinct from all others.
LOOKUP = "SELECT name AS name_{n} FROM item WHERE id = $1"
JOIN = "SELECT i.name AS name_{n}, j.name FROM item i JOIN item j ON j.id = i.a WHERE i.id = $1"
COMMENT = "/* " + "a long comment " * 1000 + "*/"


class Sender:
    """Sends statements that take one key, by any protocol. The keys are the same in every run."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._random = random.Random(1)
        self._numbers = count()

    def distinct(self, template: str, statements: int) -> list[str]:
        """Statements that the session has never seen."""
        return [template.replace("{n}", str(next(self._numbers))) for _ in range(statements)]

    def cycle(self, texts: list[str], rounds: int, protocol: str = "simple") -> None:
        session = self.session
        names = [f"s{index}" for index in range(len(texts))]
        if protocol == "prepared":
            for name, text in zip(names, texts):
                session.prepare(name, text)
        for name, text in list(zip(names, texts)) * rounds:
            key = self._random.randint(1, ROWS)
            values = [key] if "$1" in text else []
            if protocol == "simple":
                session.query(text.replace("$1", str(key)))
            elif protocol == "unnamed":
                session.unnamed(text, *values)
            else:
                session.execute(name, *values)
        if protocol == "prepared":
            for name in names:
                session.deallocate(name)


@dataclass(frozen=True)
class Steps(Scenario):
    function: Callable[[Server, Meter], None]

    def run(self, server: Server, load: Load, meter: Meter) -> None:
        self.function(server, meter)


def _seen_seldom(server: Server, meter: Meter) -> None:
    for shape, template, statements, protocol in (
            *(("lookup", LOOKUP, 10, protocol) for protocol in ("simple", "unnamed", "prepared")),
            ("join", JOIN, 5, "simple")):
        with connect(server) as session:  # a full cache might stop learning, and hide what that costs
            sender = Sender(session)
            sender.cycle(sender.distinct(template, 2), WARM_UP, protocol)  # fills the catalog caches
            for times in range(1, SELDOM + 1):
                texts = sender.distinct(template, statements)
                with meter(Window(f"{protocol} {shape} seen {times}×", statements * times, "statement")):
                    sender.cycle(texts, times, protocol)


def _odd_statements(server: Server, meter: Meter) -> None:
    def repeat(name: str, times: int, unit: str, step: Callable[[], object]) -> None:
        for _ in range(WARM_UP):
            step()
        with meter(Window(name, times, unit)):
            for _ in range(times):
                step()

    def pooled() -> None:
        sender.cycle([LOOKUP.format(n=0)], 2)
        session.query("DISCARD ALL")

    with connect(server) as session:
        sender = Sender(session)
        repeat("two lookups and DISCARD ALL", 40, "round", pooled)
        for protocol in ("simple", "unnamed"):
            for name, ending in (("", ""), (" that never repeats", " -- {n}")):
                repeat(f"{protocol}, with a 15 kB comment{name}", 20, "statement",
                       lambda: sender.cycle(sender.distinct(f"SELECT 1 {COMMENT}{ending}", 1), 1, protocol))
        session.query("SET plan_cache_mode = force_generic_plan; SET enable_bitmapscan = off; SET enable_seqscan = off")
        repeat("PL/pgSQL filters 2,000 rows", 5, "statement", lambda: session.query("SELECT filter(1, 0, 0, 0, 0)"))


def _cycle(server: Server, meter: Meter) -> None:
    with connect(server) as session:
        sender = Sender(session)
        texts = sender.distinct(LOOKUP, 256)
        sender.cycle(texts, WARM_UP)
        with meter(Window("256 lookups in a cycle")):
            sender.cycle(texts, 4)


def _disturbed(server: Server, meter: Meter) -> None:
    def loop(rounds: int) -> None:
        for _ in range(rounds):
            sender.cycle(texts, 1)
            other.query(disturbance)

    with connect(server) as session, connect(server, aside=True) as other:
        sender = Sender(session)
        for name, disturbance in (("ANALYZE", "INSERT INTO other VALUES (0); ANALYZE other"),
                                  ("a temporary table", "CREATE TEMP TABLE scratch (id int); DROP TABLE scratch")):
            texts = sender.distinct(LOOKUP, 50)
            loop(WARM_UP)
            with meter(Window(f"beside {name}", 4 * len(texts), "statement")):
                loop(4)


def _large_entries(server: Server, meter: Meter) -> None:
    for width in WIDTHS:
        with connect(server) as session, meter(Window(f"256 lookups of {width} columns")):
            sender = Sender(session)
            for text in sender.distinct(f"SELECT * FROM wide_{width} AS t{{n}} WHERE id = $1", 256):
                sender.cycle([text], WARM_UP)
    with connect(server) as session:
        with meter(Window("40 lookups that each fold 10 MB")):
            sender = Sender(session)
            for text in sender.distinct("SELECT repeat(repeat('x', 1000), 10000) AS x{n} FROM item "
                                        "WHERE id = $1 AND a < 0", 40):
                sender.cycle([text], SELDOM)
        # malloc keeps memory for a session that repeats large statements, until it stops.
        with meter(Window("the same session 7 s later")):
            time.sleep(7)
    with connect(server) as session, meter(Window(f"a statement of 1 MB on {PARTITIONS} partitions")):
        session.prepare("large", f"SELECT name FROM parted WHERE id = $1 /* {'x' * 2**20} */")
        for partition in list(range(PARTITIONS)) * 3:
            session.execute("large", partition * 1000)


def _large_executions(server: Server, meter: Meter) -> None:
    with connect(server) as session, meter(Window(f"{BATCHED_ROWS // 10:,} Execute messages of 10 rows")):
        session.query("SET plan_cache_mode = force_generic_plan; SET enable_bitmapscan = off; SET enable_seqscan = off")
        session.prepare("batched", "SELECT tags FROM batched WHERE shelf = $1")
        for _ in range(WARM_UP):
            session.execute("batched", -1)
        session.query("BEGIN")
        session.execute("batched", 0, most_rows=10)
        for _ in range(BATCHED_ROWS // 10 - 2):  # the last would end the execution, and free its memory
            session.fetch(10)
    with ExitStack() as stack:
        sessions = [stack.enter_context(connect(server)) for _ in range(12)]
        with meter(Window("12 sessions, each after one 20 MB aggregate")):
            for session in sessions:
                session.query("SET work_mem = '64MB'")
                session.query("SELECT count(*) FROM (SELECT tags FROM batched GROUP BY tags) AS groups")


def _session_memory(server: Server, meter: Meter) -> None:
    _large_entries(server, meter)
    _large_executions(server, meter)


LOSING_WORKLOADS = tuple(
    Workload(name, description, NO_SCRIPT, measures, LOSING, SERIAL, group="losing")
    for name, description, measures in (
        ("seen-seldom", f"statements that a session sees from 1 to {SELDOM} times",
         (Instructions(Steps(_seen_seldom)),)),
        ("odd-statements", "long comments, DISCARD ALL, and a filter in PL/pgSQL",
         (Instructions(Steps(_odd_statements)),)),
        ("cycle", "256 lookups in a cycle", (Levels(Steps(_cycle)),)),
        ("disturbed", "a loop of 50 lookups, with ANALYZE or a temporary table in another session after each round",
         (Instructions(Steps(_disturbed)), Levels(Steps(_disturbed)))),
        ("session-memory", "large statements and long executions", (PrivateMemory(Steps(_session_memory)),)),
    ))
