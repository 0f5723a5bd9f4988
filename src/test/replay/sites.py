"""What large sites send: one text for many tenants, ranges over partitions, and a job queue in CTEs.

PostgreSQL's suites seldom send a text under more than two roles, or to partitions that have many rows.
"""
from collections.abc import Iterator

from .script import Test, made_test

TENANTS = range(6)
TURNS = 14  # enough for the first tenants' plans to serve, so that the others learn sooner

EVENTS = (
    "SELECT * FROM events WHERE device = 7 AND at >= 1200 AND at < 1900 ORDER BY at",
    "SELECT count(*) FROM events e JOIN events f USING (at) WHERE e.at BETWEEN 995 AND 1015",
    "SELECT at FROM events WHERE at IN (17, 1017, 3017) OR at IS NULL ORDER BY at",
    "SELECT at FROM events WHERE device = 3 ORDER BY at LIMIT 5",
    "SELECT at FROM events WHERE at = current_setting('site.at')::int AND device <> 4",
    "SELECT at FROM events ORDER BY place <-> point(120, 5), at LIMIT 3",
    "INSERT INTO events VALUES (1500, 8, NULL)",
    "UPDATE events SET at = at + 1000 WHERE at = 990",
    "WITH taken AS (SELECT at FROM events WHERE device = 5 AND at > 2000 ORDER BY at LIMIT 1 FOR UPDATE SKIP LOCKED) "
    "UPDATE events e SET device = 6 FROM taken WHERE e.at = taken.at",
    "WITH gone AS (DELETE FROM events WHERE at IN (SELECT unnest(ARRAY[12, 1012])) RETURNING at) "
    "SELECT at, row_number() OVER (ORDER BY at) FROM gone ORDER BY at",
)


def _tenants() -> Iterator[str]:
    for tenant in TENANTS:
        yield (f"CREATE ROLE site_{tenant}; CREATE SCHEMA AUTHORIZATION site_{tenant} "
               "CREATE TABLE own (id int PRIMARY KEY, word text); "
               f"ALTER TABLE site_{tenant}.own OWNER TO site_{tenant}; "
               f"INSERT INTO site_{tenant}.own SELECT g, 'w{tenant}.' || g FROM generate_series(1, 50) g")
    # The default search path starts with the role's own schema.
    for tenant in (*TENANTS, *TENANTS):
        yield f"SET ROLE site_{tenant}"
        for turn in range(1, TURNS + 1):
            yield f"SELECT word FROM own WHERE id = {turn}"
            yield f"SELECT id, tenant FROM orders WHERE shelf = {turn} ORDER BY id"
            yield f"UPDATE orders SET shelf = shelf WHERE id = {turn}"
    yield "RESET ROLE"


def make_test() -> Test:
    return made_test("sites", [
        "CREATE TABLE orders (id int PRIMARY KEY, tenant name, shelf int); CREATE INDEX ON orders (shelf); "
        f"INSERT INTO orders SELECT g, 'site_' || g % {len(TENANTS)}, g % 97 FROM generate_series(1, 2000) g; "
        "ALTER TABLE orders ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON orders USING (tenant = current_user); "
        "GRANT ALL ON orders TO PUBLIC",
        "CREATE TABLE events (at int, device int, place point) PARTITION BY RANGE (at); "
        "CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (1000); "
        "CREATE TABLE later PARTITION OF events FOR VALUES FROM (1000) TO (2000) PARTITION BY HASH (device); "
        "CREATE TABLE later_0 PARTITION OF later FOR VALUES WITH (MODULUS 2, REMAINDER 0); "
        "CREATE TABLE later_1 PARTITION OF later FOR VALUES WITH (MODULUS 2, REMAINDER 1); "
        "CREATE TABLE rest PARTITION OF events DEFAULT; "
        "CREATE INDEX ON events (at); CREATE INDEX ON events (device, at); CREATE INDEX ON events USING gist (place)",
        "INSERT INTO events SELECT nullif(g, 3500), g % 50, point(g, g % 7) FROM generate_series(1, 3500) g",
        "ANALYZE orders, events",
        "SET site.at = 1234",
        *EVENTS, *_tenants()])
