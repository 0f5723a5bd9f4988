"""Which statements are never repeated, and which are never compared."""
import re

from .script import Recording
from .statement import DISTANCE

# The volatile built-in functions whose results depend only on what the session has sent.
HARMLESS = {"nextval", "currval", "lastval", "setval", "random", "random_normal", "setseed", "set_config", "system",
            "bernoulli", "ts_rewrite", "ts_stat", "current_query"}

# These only read the clock or make a random value.
FLEETING = {"clock_timestamp", "timeofday", "gen_random_uuid", "uuidv4", "uuidv7", "array_shuffle", "array_sample"}

# Random in a way that no seed fixes, and with so few outcomes that two runs of stock often agree.
# Which of equally near rows are within a limit depends on where an index happened to place them.
# Whether two roundings of the present time are equal depends on the time.
UNSEEDED = re.compile(r"tablesample(?!.*repeatable)|pgp_\w+_encrypt|gen_salt|gen_random_bytes|normal_rand"
                      r"|regexp_replace\(rolpassword|[=(]\s*(current_|local)time(stamp)?\(\d+\)"
                      rf"|order\s+by.*({DISTANCE}).*\blimit\b|\(\d+\)[\w\s]*'\s*now\s*'", re.I | re.S)

# A function of the suites might run a string with one of these as a command.
REACHES_OUT = re.compile(r"\b(copy|program|subscription|dblink\w*|load|alter\s+system)\b|/proc/self|\.so\b", re.I)

# What describes the server itself, and not the data.  Two runs of stock can agree on it by chance, or always do.
OWN_STATE = re.compile(r"""\b(
    pg_stat(io)?_\w+ | pg_locks | pg_settings | pg_file_settings | pg_show_all_settings | pg_config | version\(
  | pg_available_ext\w+ | pg_wait_events | pg_shmem_\w+ | pg_backend_memory_contexts | pg_aios )""", re.I | re.X)

# With large values these run long, and the dictionaries cannot even be cancelled.
GROWS = re.compile(r"ts_lexize|spell|generate_series|recursive|repeat|[lr]pad|factorial|array_fill|gen_salt", re.I)

# psql names an object by the oid that it had in the recording, in its own queries and through its variables.
# Each server may have given that oid to another.
RECORDED_OID = re.compile(r"^SELECT (?=.*pg_catalog\.).*['(]\d{5,}[')]|(?:oid|relid)\s*=\s*\d{5,}", re.S)

# psql has put in the name of the temporary schema that its session had in the recording.
RECORDED_SCHEMA = re.compile(r"\bpg_(toast_)?temp_\d+")

# With a varied pattern, the number of a temporary schema is left where we do not recognise it.
RENAMED_SCHEMA = re.compile(r"regexp_replace\(.*'pg_te", re.S)

# These return what memcmp() does, whose size depends on where in a page its arguments lie.
RAW_COMPARISON = re.compile(r"(citext|pattern)_cmp\(")

# A library stays loaded in a reused process, and one test shows whether PL/pgSQL is.
LOADED = re.compile(r"LOAD 'plpgsql'|plpgsql\.extra_foo_warnings")

CALL = re.compile(r'(\w+)"?\s*\(')


class Rules:
    def __init__(self, recording: Recording) -> None:
        self.uncompared = set(recording.volatile) - HARMLESS
        self.unrepeated = self.uncompared - FLEETING | set(recording.unguarded)

    def may_repeat(self, text: str) -> bool:
        """Volatile built-in functions are those that write files, signal processes, sleep and maintain indexes."""
        return self.unrepeated.isdisjoint(CALL.findall(text.lower())) and not REACHES_OUT.search(text)

    def may_compare(self, text: str) -> bool:
        return (self.uncompared.isdisjoint(CALL.findall(text.lower()))
                and not any(rule.search(text)
                            for rule in (OWN_STATE, UNSEEDED, RECORDED_OID, RENAMED_SCHEMA, RAW_COMPARISON, LOADED)))


def may_grow(text: str) -> bool:
    return not GROWS.search(text)


def fails_whatever_the_values(sqlstate: str) -> bool:
    """Errors of syntax, of names and of types, and what is not supported.  Privileges are checked later."""
    return sqlstate[:2] in ("42", "0A", "3F") and sqlstate != "42501"
