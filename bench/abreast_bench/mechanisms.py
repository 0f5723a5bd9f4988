"""Each mechanism alone: Abreast with it off and on, and all others on, at the load that it helps most."""

from collections.abc import Iterable
from dataclasses import replace

from . import memory, probes
from .conflict_measures import Conflicts, ConflictsBesideOverflow, ConflictsInReplay
from .conflict_trace import Span
from .connections import FORKED, REUSED
from .costs import AllSystemCalls
from .datasets import EVENTS, Dataset
from .measures import Probe, SystemCalls
from .meters import Instructions
from .model import Figure, Measure, Turn, Workload
from .notify import NOTIFIERS
from .pgbench import Load
from .shop import SHOP, TEXTS
from .steady import Throughput

GROUP = "mechanisms"

# Abreast was designed around these, so they stay whatever they gain on a given host.
DESIGNED = ("separate_cache_lines", "lockfree_snapshots", "size_cache_entries", "extend_in_chunks",
            "sweep_partitions", "malloc_policy")
# A line on which half of all pairs of reads conflict is a queue.
QUEUE = 0.5
WORTHWHILE = 0.02

# A few thousand reads make a small table's pages hot, and a queue shows in any pair of transactions.
BRIEF = Span(5000, 100)
# Large enough that the processor's caches hold few of its leaves and rows.
UNCACHED_SCALE = 40

# An insert is routed to its partition in each execution, and so needs that partition's constraints anew.
READINGS = Dataset("readings", """
    CREATE TABLE reading (
        sensor int NOT NULL CHECK (sensor > 0),
        value int NOT NULL CHECK (value BETWEEN 0 AND 1000),
        taken timestamptz NOT NULL DEFAULT now()
    ) PARTITION BY HASH (sensor);
    CREATE TABLE reading_0 PARTITION OF reading FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE reading_1 PARTITION OF reading FOR VALUES WITH (MODULUS 2, REMAINDER 1);
""")

# Nearly all jobs are in one of four states, so the generic plan scans the table in the hope of an early match.
JOBS = Dataset("jobs", """
    CREATE TABLE job AS
        SELECT id, CASE WHEN id > 99997 THEN 99 ELSE id % 4 END AS state FROM generate_series(1, 100000) id;
    CREATE INDEX ON job (state);
""")

# The loads that only this table needs.
OWN_LOADS = (
    Workload("checked-inserts", "prepared inserts into a partitioned table with two CHECK constraints",
             Load("\\set n random(1, 1000)\nINSERT INTO reading VALUES (:n, :n);\n", writes=True), (), READINGS),
    Workload("rare-value", "a prepared lookup with LIMIT 1, in which one value in 20 is rare",
             Load("\\set state CASE WHEN random(1, 20) = 1 THEN 99 ELSE random(0, 3) END\n"
                  "SELECT id FROM job WHERE state = :state LIMIT 1;\n"), (), JOBS),
    Workload("read-small-table", "the shop's prepared lookup in a table of 40 rows",
             Load(TEXTS["read-small-table"]), (), SHOP),
    Workload("large-values", "inserts of values that go to the TOAST table", Load("", writes=True), (), EVENTS),
)


class Trial(Measure):
    """The first figure of a measure, on a workload. Mechanisms that share a trial share its turn with all on."""

    def __init__(self, workload: str, measure: Measure) -> None:
        self.workload = workload
        self._measure = measure
        self._counts: dict[str, Figure] = {}  # by the build that they were taken from
        self.name, self.noisy = measure.name, measure.noisy

    def obstacle(self) -> str | None:
        return self._measure.obstacle()

    def take(self, turn: Turn) -> list[Figure]:
        key = repr((turn.build, turn.sizes))
        if self.noisy or key not in self._counts:
            # With no count of clients, the figure stays out of the plot and the projection.
            self._counts[key] = replace(self._measure.take(turn)[0], clients=None, note="")
        return [self._counts[key]]


_PREPARED = Trial("select-prepared", Instructions())
_SIMPLE = Trial("select-simple", Instructions())
_HOT_ROW = Trial("hot-row", Conflicts(scale=1, short=BRIEF))

# By setting, in the order of src/include/abreast/registry.h.
TRIALS = {
    "separate_cache_lines": _HOT_ROW,
    "lockfree_snapshots": _HOT_ROW,
    "size_cache_entries": Trial("partitions", SystemCalls(("lseek",), short=5, long=15)),
    "extend_in_chunks": Trial("large-values", Probe("growth", "file extensions a page, 16 to 32 MB",
                                                    probes.toast_extensions_per_page)),
    "sweep_partitions": Trial("evicting-uniform", Conflicts("16MB", scale=10, short=BRIEF)),
    "lockfree_lookup": _HOT_ROW,
    "btree_cache_size": _PREPARED,
    "btree_fast_compare": _PREPARED,
    "btree_prefetch": Trial("pipeline", Throughput(least_scale=UNCACHED_SCALE)),
    "malloc_policy": Trial("sort-small", memory.SortCounts()),
    "collapse_huge_pages": Trial("large-scan", memory.PageTables()),
    "statement_cache_size": _SIMPLE,
    # Not select-prepared, which is a direct lookup and runs no executor.
    "executor_reuse": Trial("select-declined", Instructions()),
    "direct_lookups": _PREPARED,
    "expression_cache": Trial("checked-inserts", Instructions()),
    "scan_filter": Trial("read-small-table", Instructions()),
    "lean_statements": _PREPARED,
    "plan_cache_entries": _SIMPLE,
    # Not instructions: it times the two plans, and valgrind makes the first run of any code slow.
    "replan_generic": Trial("rare-value", Probe("pages", "pages read a transaction", probes.pages_read)),
    "lockfree_standby_snapshots": Trial("standby-replaying", ConflictsInReplay(scale=1, short=BRIEF)),
    "lockfree_xid_lookups": Trial("overflowed", ConflictsBesideOverflow(short=BRIEF)),
    "notify_group_commit": Trial("notify", Throughput((NOTIFIERS,))),
    "hot_pages": _HOT_ROW,
    "fast_path_lock_slots": Trial("many-locks", Conflicts(short=Span(2000, 10))),
    "wait_before_read": Trial("select-prepared", AllSystemCalls()),
    "statement_slots": Trial("hot-row-pgss", Conflicts(scale=1, short=BRIEF)),
    "parked_backends": Trial("connect-local", REUSED),
    "lean_connections": Trial("connect-pid", FORKED),
}


def mechanism_workloads(others: Iterable[Workload]) -> list[Workload]:
    """One for each mechanism, by the name of its setting. The trials name their loads among these others."""
    loads = {workload.name: workload for workload in (*others, *OWN_LOADS)}
    return [replace(loads[trial.workload], name=setting, measures=(trial,), default=True, group=GROUP,
                    description=f"{loads[trial.workload].description}, with that mechanism off and on",
                    switch=f"abreast.{setting}")
            for setting, trial in TRIALS.items()]


def clause(setting: str, ratio: float | None, saved: float) -> str:
    """The reason to keep a mechanism, given its figure when on over that when off, and the second less the first."""
    measure = TRIALS[setting].name
    if setting in DESIGNED:
        return "design"
    if measure == "conflicts":  # every such trial is of reads
        return "removes a queue" if saved >= QUEUE else "none"
    if ratio is None:
        return "none"
    worthwhile = ratio * (1 - WORTHWHILE) >= 1 if measure == "throughput" else ratio <= 1 - WORTHWHILE
    return f"saves {WORTHWHILE:.0%}" if worthwhile else "none"
