"""Calls of each built-in function that is not strict, with a constant null in each position.

Such a function sees the null itself, and some then write to their own arguments.
"""
from collections.abc import Iterator

from . import wire
from .script import Test, made_test

# Volatile functions are left out, since they are the ones that act on the server or the machine.
FUNCTIONS = """
    SELECT proname, pronargdefaults, provariadic <> 0,
           array_to_string(ARRAY(SELECT format_type(t, NULL) FROM unnest(proargtypes) t), ','), proretset
    FROM pg_proc WHERE NOT proisstrict AND prokind = 'f' AND provolatile <> 'v' AND pronargs > 0 ORDER BY oid"""

# A function that takes any other type, such as internal, is not called.
SAMPLES = {
    "boolean": "true", "smallint": "2", "integer": "3", "bigint": "4", "numeric": "5.5", "real": "6.5",
    "double precision": "7.5", "oid": "23", "text": "'a1'", "name": "'pg_class'", '"char"': "'r'", "bytea": "'b2'",
    "json": """'{"a": 1, "b": [2]}'""", "jsonb": """'{"a": 1, "b": [2]}'""", "text[]": "'{a}'",
    "integer[]": "'{1,2,3}'", "bigint[]": "'{1,2}'", "date": "'2001-02-03'", "interval": "'1 day'",
    "timestamp without time zone": "'2001-02-03 04:05'", "timestamp with time zone": "'2001-02-03 04:05+01'",
    "time without time zone": "'04:05'", "time with time zone": "'04:05+01'", "regclass": "'pg_class'",
    "int4range": "'[1,5)'", "int4multirange": "'{[1,5)}'", "pair": "'(1,b)'",
}
STAND_INS = {
    '"any"': "text", "anyelement": "integer", "anynonarray": "integer", "anycompatible": "integer", "record": "pair",
    "anyarray": "integer[]", "anycompatiblearray": "integer[]", "anyrange": "int4range",
    "anymultirange": "int4multirange",
}
COLUMNS = {kind: f"c{number}" for number, kind in enumerate(SAMPLES)}


def constant(kind: str) -> str:
    return f"{SAMPLES[kind]}::{kind}"


def calls(name: str, kinds: list[str], returns_set: bool) -> Iterator[str]:
    def call(null: int, column: int = -1) -> str:
        arguments = (f"NULL::{kind}" if i == null else COLUMNS[kind] if i == column else constant(kind)
                     for i, kind in enumerate(kinds))
        return f'pg_catalog."{name}"({", ".join(arguments)})'

    for null in range(len(kinds)):
        # One argument is a column, or the planner would make the call in advance.
        on_row = call(null, column=int(null == 0))
        yield f"SELECT {call(null)}"
        yield f"SELECT {on_row} FROM samples WHERE id = 17"
        if not returns_set:
            yield f"UPDATE samples SET result = {on_row}::text WHERE id = 17 RETURNING id, result"


def make_test(catalog: wire.Connection) -> Test:
    texts = [
        "CREATE TYPE pair AS (a integer, b text)",
        "CREATE TABLE samples (id integer PRIMARY KEY, result text, "
        + ", ".join(f"{column} {kind} DEFAULT {constant(kind)}" for kind, column in COLUMNS.items()) + ")",
        "INSERT INTO samples (id) SELECT generate_series(0, 2000)",
        "ANALYZE samples",
    ]
    for name, defaults, variadic, arguments, returns_set in catalog.rows(FUNCTIONS):
        stand_ins = {**STAND_INS, "anyelement": "pair"} if "populate" in name else STAND_INS
        kinds = [stand_ins.get(kind, kind) for kind in arguments.split(",")]
        if variadic == "t":
            kinds[-1:] = [kinds[-1].removesuffix("[]")] * 2
        if all(kind in SAMPLES for kind in kinds):
            for count in range(len(kinds) - int(defaults), len(kinds) + 1):
                texts += calls(name, kinds[:count], returns_set == "t")
                texts.append("VACUUM samples")
    return made_test("nulls", texts)
