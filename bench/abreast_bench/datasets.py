"""The data that workloads run on. Each set is loaded once, by stock, into a cluster of its own."""

from collections.abc import Callable
from dataclasses import dataclass

from .server import Server

MB_PER_SCALE = 16  # pgbench's tables and indexes, rounded up
PAGES_PER_SCALE = 1640  # pgbench_accounts alone


@dataclass(frozen=True)
class Dataset:
    name: str
    sql: str = ""
    pgbench_tables: bool = False
    fill: Callable[[Server], None] | None = None  # adds what SQL cannot
    version: Callable[[], str] = str  # changes whenever fill would make something else
    scaled: bool = False  # if so, fill makes at most MB_PER_SCALE for each unit of the server's scale

    @property
    def grows_with_scale(self) -> bool:
        return self.pgbench_tables or self.scaled


ACCOUNTS = Dataset("accounts", pgbench_tables=True)
EMPTY = Dataset("empty")

# A lookup by id cannot be pruned, so it plans every partition. One in three is empty.
PARTITIONS = Dataset("partitions", """
    CREATE TABLE parted (part int, id int, payload text) PARTITION BY LIST (part);
    DO $$ BEGIN
        FOR i IN 0..299 LOOP
            EXECUTE format('CREATE TABLE parted_%s PARTITION OF parted FOR VALUES IN (%s)', i, i);
        END LOOP;
    END $$;
    INSERT INTO parted SELECT id % 300, id, md5(id::text) FROM generate_series(1, 300000) id WHERE id % 3 <> 0;
    CREATE INDEX ON parted (id);
""")

HASHED = Dataset("hashed", """
    CREATE TABLE hashed (id int PRIMARY KEY, payload text) PARTITION BY HASH (id);
    DO $$ BEGIN
        FOR i IN 0..15 LOOP
            EXECUTE format('CREATE TABLE hashed_%s PARTITION OF hashed FOR VALUES WITH (MODULUS 16, REMAINDER %s)',
                           i, i);
        END LOOP;
    END $$;
    INSERT INTO hashed SELECT id, md5(id::text) FROM generate_series(1, 300000) id;
""")

# A lookup by account cannot be pruned. Planning it locks 30 partitions and three indexes of each. A generic plan
# locks the partitions and one index of each, and the partitions' OIDs crowd into two of stock's four groups of slots.
MANY_INDEXES = Dataset("many-indexes", """
    CREATE TABLE entry (id int PRIMARY KEY, account int, kind int) PARTITION BY HASH (id);
    DO $$ BEGIN
        FOR i IN 0..29 LOOP
            EXECUTE format('CREATE TABLE entry_%s PARTITION OF entry FOR VALUES WITH (MODULUS 30, REMAINDER %s)', i, i);
        END LOOP;
    END $$;
    INSERT INTO entry SELECT id, 1 + id % 20000, id % 10 FROM generate_series(1, 600000) id;
    CREATE INDEX ON entry (account);
    CREATE INDEX ON entry (kind);
""")

MANY_TABLES = Dataset("many-tables", """
    CREATE TABLE parent (id int);
    DO $$ BEGIN
        FOR i IN 1..10000 LOOP
            EXECUTE format('CREATE TABLE child_%s () INHERITS (parent)', i);
        END LOOP;
    END $$;
""")

EVENTS = Dataset("events", "CREATE TABLE events (id int, payload text)")

# c1 is in no order. The other columns only widen the rows.
WIDE = Dataset("wide", "CREATE TABLE wide AS SELECT hashint4(i)::bigint AS c1, "
               + ", ".join(f"i::bigint AS c{n}" for n in range(2, 33)) + " FROM generate_series(1, 100000) i")
