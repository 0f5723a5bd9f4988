"""The losing loads on which a remembered plan is hard to find, to learn or to run as cheaply as stock's own."""

import random
from collections.abc import Callable
from functools import partial

from .client import Session, connect
from .datasets import Dataset
from .losing import SERIAL, WARM_UP, Steps
from .meters import Instructions, ProcessorTime
from .model import Workload
from .pgbench import Load
from .server import Server
from .windows import NO_SCRIPT, Meter, Window

PARTITIONS = 5000
KEYS_IN_PARTITION = 10
EARLIER_READS = 16_000
PARAMETERS = 60_000
POINTS = 5000

# Each partition has one page, so the planner would use no index.
MANY_PARTITIONS = Dataset("many-partitions", f"""
    CREATE TABLE parted (id int, n int) PARTITION BY RANGE (id);
    DO $$ BEGIN
        FOR i IN 0..{PARTITIONS - 1} LOOP
            EXECUTE format('CREATE TABLE parted_%s PARTITION OF parted FOR VALUES FROM (%s) TO (%s)',
                           i, i * {KEYS_IN_PARTITION}, (i + 1) * {KEYS_IN_PARTITION});
        END LOOP;
    END $$;
    INSERT INTO parted SELECT g, g FROM generate_series(0, {PARTITIONS * KEYS_IN_PARTITION - 1}) g;
""")

PLANS = Dataset("losing-plans", f"""
    CREATE TABLE keyword AS SELECT g AS id, to_tsvector('simple', 'w' || g) AS w FROM generate_series(1, 800) g;
    CREATE TABLE document (v tsvector);
    CREATE TABLE job AS SELECT g AS id, 0 AS status FROM generate_series(1, 30000) g;
    CREATE INDEX ON job (status);
    CREATE TABLE reading AS SELECT g / 200 AS day, g AS v FROM generate_series(1, 100000) g;
    CREATE INDEX ON reading USING brin (day) WITH (pages_per_range = 2);

    CREATE TABLE point AS SELECT g AS id, g * 1237 % {POINTS} AS x, g * 2741 % {POINTS} AS y
        FROM generate_series(1, {POINTS}) g;
    ALTER TABLE point ADD PRIMARY KEY (id);
    CREATE INDEX ON point (x);
    CREATE INDEX ON point (y);
""")


def _read_partitions(session: Session, protocol: str, keys: random.Random, reads: int) -> None:
    for _ in range(reads):
        key = keys.randrange(PARTITIONS * KEYS_IN_PARTITION)
        if protocol == "simple":
            session.query(f"SELECT n FROM parted WHERE id = {key}")
        else:
            session.execute("read", key)


def _many_partitions(server: Server, meter: Meter) -> None:
    for protocol in ("simple", "prepared"):
        with connect(server) as session:  # a backend runs much faster until its first window
            read = partial(_read_partitions, session, protocol, random.Random(1))
            session.prepare("read", "SELECT n FROM parted WHERE id = $1")
            read(EARLIER_READS)
            with meter(Window(f"{protocol}, after {EARLIER_READS:,} reads", 1000, "statement")):
                read(1000)


def _many_parameters(server: Server, meter: Meter) -> None:
    """A generic plan would read a third of the table, so stock keeps to custom plans, and the cache tries to learn."""
    others = range(2, PARAMETERS + 1)
    text = f"SELECT cardinality(ARRAY[{','.join(f'${n}' for n in others)}]::int[]) FROM point WHERE id < $1"
    with connect(server) as session, meter(Window(f"its first {WARM_UP} executions", WARM_UP, "statement")):
        session.prepare("wide", text)
        for number in range(WARM_UP):
            session.execute("wide", 100 + number % 3, *(n + number for n in others))


def _operands(server: Server, meter: Meter) -> None:
    def listed(first: int, length: int) -> str:
        return ",".join(str(first + 7 * n) for n in range(length))

    words = " ".join(f"running{n % 50}s walked" for n in range(250))
    with connect(server) as session:
        steps: dict[str, Callable[[int], object]] = {
            "an expression for each of 800 rows": lambda n: session.query(
                f"SELECT id, ts_rank(w, websearch_to_tsquery('english', 'running dogs and sleeping cats number {n}')) "
                "FROM keyword"),
            "a list of 300 that filters 2,000 rows": lambda n: session.query(
                f"SELECT count(*) FROM job WHERE status = 1 AND id NOT IN ({listed(n, 300)})"),
            "a list of 10 in a recheck": lambda n: session.query(
                f"SELECT count(*) FROM reading WHERE day IN ({listed(n, 10)})"),
            "an expression of 500 words that is inserted": lambda n: session.unnamed(
                "INSERT INTO document VALUES (to_tsvector('english', $1))", f"{words} {n}"),
        }
        # The statistics know nothing of these rows, so filtering them seems to cost nothing.
        session.query("INSERT INTO job SELECT g, 1 FROM generate_series(30001, 32000) g")
        for step in steps.values():
            for number in range(WARM_UP):
                step(number)
        for name, step in steps.items():
            with meter(Window(name, 10, "statement")):
                for number in range(10):
                    step(number)


def _ranges(chance: random.Random) -> str:
    """Each range has from 1 to 1,000 values, so stock scans either index, both or neither."""
    def between() -> str:
        width = int(1000 ** chance.random())
        start = chance.randrange(POINTS - width)
        return f"BETWEEN {start} AND {start + width}"

    return f"SELECT id FROM point WHERE x {between()} AND y {between()} LIMIT 5"


def _changing_plan(server: Server, meter: Meter) -> None:
    chance = random.Random(1)
    with connect(server) as session:
        session.query(f"EXPLAIN {_ranges(chance)}")  # fills the catalog caches
        for name, statements in (("the first 100", 100), ("the next 500", 500)):
            with meter(Window(name, statements, "statement")):
                for _ in range(statements):
                    session.query(_ranges(chance))


LOSING_PLAN_WORKLOADS = (
    # Stock tries a generic plan once, and that locks every partition. A search through thousands of plans takes few
    # instructions, and misses the processor's cache with each, so the time is taken too.
    Workload("many-partitions", f"reads by random key of {PARTITIONS:,} partitions", Load(""),
             (Instructions(Steps(_many_partitions)), ProcessorTime(Steps(_many_partitions))), MANY_PARTITIONS,
             {**SERIAL, "max_locks_per_transaction": "128"}, group="losing"),
    *(Workload(name, description, NO_SCRIPT, (Instructions(Steps(steps)),), PLANS, SERIAL, group="losing")
      for name, description, steps in (
          ("many-parameters", f"a prepared statement with {PARAMETERS:,} parameters", _many_parameters),
          ("operands", "costly expressions and long lists of a statement's values", _operands),
          ("changing-plan", "two ranges whose widths keep changing the plan", _changing_plan))),
)
