"""Busy sessions that each want more memory for their caches than the default budget has for one."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from .client import Session, connect
from .datasets import Dataset
from .idle import allow_files
from .model import Figure, Measure, Turn, Workload
from .process import BenchError
from .windows import NO_SCRIPT

MB = 1024 * 1024
SESSIONS = 500
SPARE_CONNECTIONS = 2  # for the monitor, and for a backend that is still ending
EARLY_PARTS = 10  # one such part of the sessions starts first, and so borrows
EARLY_STATEMENTS = 48
STATEMENTS = 24
EXECUTIONS = 4  # enough for a text to be remembered, and then served
THREADS = 4
VIEWS = 8  # in each statement

# A remembered query has a copy of this constant for each time that it names the view. So a statement takes half a
# megabyte, for little work.
PADDED = Dataset("padded-view", """
    DO $$ BEGIN EXECUTE format('CREATE VIEW padded AS SELECT %L::text AS pad', repeat('x', 60000)); END $$;
""")


def _send(number: int, session: Session) -> None:
    views = ", ".join(f"padded AS s{number}_{view}" for view in range(VIEWS))
    for _ in range(EXECUTIONS):
        session.query(f"SELECT FROM {views}")


def _private_mb(sessions: list[Session]) -> float:
    statuses = "".join(Path(f"/proc/{session.pid}/status").read_text() for session in sessions)
    return sum(map(int, re.findall(r"^RssAnon:\s*(\d+)", statuses, re.MULTILINE))) / 1024


class CacheBudget(Measure):
    """The peaks are of readings that are taken while the sessions work. One above the budget is an error."""

    name = "memory"
    abreast_only = True

    def obstacle(self) -> str | None:
        return None if Path("/proc/self/status").exists() else "it needs Linux"

    def take(self, turn: Turn) -> list[Figure]:
        allow_files(SESSIONS)
        with turn.server(copy=True).running() as server, ExitStack() as stack, ThreadPoolExecutor(THREADS) as threads:
            monitor = stack.enter_context(connect(server, aside=True))
            monitor.query("CREATE EXTENSION abreast; SET abreast.statement_cache_size = 0")
            sessions = [stack.enter_context(connect(server)) for _ in range(SESSIONS)]
            at_first = private = _private_mb(sessions)
            budget = granted = used = 0.0

            for number in range(EARLY_STATEMENTS + STATEMENTS):
                busy = sessions[:SESSIONS // EARLY_PARTS] if number < EARLY_STATEMENTS else sessions
                for _ in threads.map(partial(_send, number), busy):
                    row, = monitor.query("SELECT budget_bytes, granted_bytes, used_bytes FROM abreast_cache_budget")
                    budget, granted, used = (max(peak, int(now) / MB)
                                             for peak, now in zip((budget, granted, used), row))
                private = max(private, _private_mb(sessions))
            held = [int(session.query("SELECT abreast_statement_cache_bytes()")[0][0]) / MB for session in sessions]

        if max(granted, used) > budget:
            raise BenchError(f"the caches held {used:.0f} MB and were granted {granted:.0f}, of only {budget:.0f}")
        return [Figure(f"{what}, {SESSIONS} sessions", value) for what, value in (
            ("MB of budget", budget), ("MB granted at the peak", granted), ("MB in the caches at the peak", used),
            ("MB in the smallest cache at the end", min(held)), ("MB in the largest cache at the end", max(held)),
            ("private MB at first", at_first), ("private MB at the peak", private))]


BUDGET_WORKLOAD = Workload(
    "cache-budget", f"{SESSIONS} busy sessions that each want 12 MB or more for their caches", NO_SCRIPT,
    (CacheBudget(),), PADDED, {"max_connections": str(SESSIONS + SPARE_CONNECTIONS)}, default=False)
