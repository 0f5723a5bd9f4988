"""Many short sessions, each of which sends a text only once, under settings that differ from one session to the next.

So whatever the caches serve here, they learned in earlier sessions of the same process.  Each session also looks for
what the one before has left, and leaves all that it can.
"""
from collections.abc import Iterator

from . import wire
from .script import Recorded, Session, Test

NAME = "visits"
ROUNDS = 20  # enough for a plan and an executor under each client's settings

SCHEMA = (
    "CREATE ROLE visitor; CREATE SCHEMA annex",
    "CREATE TABLE stays (id int PRIMARY KEY, guest name, at timestamptz, day date, rate float8, note text)",
    "INSERT INTO stays SELECT g, CASE WHEN g % 2 = 0 THEN 'visitor' END, "
    "'2020-03-01 UTC'::timestamptz + g * '1h'::interval, '2020-01-01'::date + g, "
    "g / 7.0, 'note ' || g FROM generate_series(1, 2000) g",
    "CREATE INDEX ON stays (at); CREATE INDEX ON stays (day)",
    "CREATE TABLE annex.stays (LIKE stays INCLUDING ALL); INSERT INTO annex.stays SELECT * FROM stays WHERE id % 3 > 0",
    "ALTER TABLE stays ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON stays USING (guest = current_user)",
    "CREATE SEQUENCE tickets CACHE 10",
    "CREATE TABLE bills (id int PRIMARY KEY, stay int REFERENCES stays, at timestamptz)",
    "GRANT ALL ON stays, bills, tickets TO visitor",
    "CREATE FUNCTION noon() RETURNS timestamptz LANGUAGE plpgsql AS "
    "$$BEGIN RETURN '2020-03-04 12:00'::timestamptz; END$$",
    "CREATE FUNCTION first_day() RETURNS date LANGUAGE sql AS $$SELECT 0; SELECT '02/03/2020'::date$$",
    "CREATE FUNCTION opened() RETURNS refcursor LANGUAGE plpgsql AS $$DECLARE c refcursor; "
    "BEGIN OPEN c FOR SELECT 1; RETURN c; END$$",
    "ANALYZE stays, annex.stays",
)

# What a client asks for as it connects, and what it then sets.
CLIENTS: tuple[tuple[dict[str, str], str], ...] = (
    ({}, ""),
    ({"TimeZone": "Asia/Tokyo", "DateStyle": "SQL, DMY", "options": "-c site.name=east"}, ""),
    ({}, "SET search_path = annex, public; SET extra_float_digits = -3; SET site.name = 'annex'"),
    ({"options": "-c standard_conforming_strings=off -c transform_null_equals=on"}, "SET ROLE visitor"),
    ({"client_encoding": "LATIN1"}, "SET TIME ZONE -3; SET enable_indexscan = off"),
)

# Each is sent by all three protocols, with a number from 1 to 28.
TEXTS = (
    "SELECT at, day, rate, note FROM stays WHERE id = {}",
    "SELECT id FROM stays WHERE at = '2020-03-05 10:00' AND id <> {}",
    "SELECT id FROM stays WHERE day = '04/05/2020' AND id <> {}",
    "SELECT id, 'a\\tb \u00e9', guest = NULL FROM stays WHERE id = {}",
    "SELECT noon(), first_day(), current_setting('site.name', true), current_user FROM stays WHERE id = 2 * {}",
    "UPDATE stays SET at = '2021-06-07 08:09', note = note || '.' WHERE id = 1000 + {} RETURNING at, note",
)

LEFT_BEHIND = (
    "SELECT lastval()",
    "SELECT opened(), count(*) FROM pg_cursors",
    "SELECT count(*) FROM pg_prepared_statements",
    "INSERT INTO bills VALUES (nextval('tickets'), 2, '2020-05-06 07:08') RETURNING id, at",
    "DECLARE held CURSOR WITH HOLD FOR SELECT 1",
)


def _simple(text: str) -> Recorded:
    return Recorded(wire.query(text), text)


def _visit(setup: str, number: int) -> Iterator[Recorded]:
    yield from map(_simple, (setup, *LEFT_BEHIND) if setup else LEFT_BEHIND)
    for position, text in enumerate(TEXTS):
        yield _simple(text.format(number))
        # The cast makes it another statement than that of the other protocols.
        for name, parameter in (("", "$1::int4"), (f"visit{position}", "$1::int2")):
            yield Recorded(wire.parse(name, text.format(parameter), ()) + wire.execute(name, [str(number)]), text)


def make_test() -> Test:
    sessions = [Session(wire.startup("postgres"), [_simple(f"CREATE DATABASE {NAME}")]),
                Session(wire.startup(NAME), list(map(_simple, SCHEMA)))]
    for number in range(1, ROUNDS + 1):
        sessions += [Session(wire.startup(NAME, options), list(_visit(setup, number))) for options, setup in CLIENTS]
    return Test(NAME, sessions)
