"""The table of workloads. To add one, add a row, and describe it in doc/benchmark.md."""

from dataclasses import replace
from functools import partial

from . import memory, probes
from .conflict_measures import Conflicts, ConflictsAmongWrites, ConflictsBesideOverflow, ConflictsInReplay
from .conflict_trace import Span
from .connections import CONNECTION_WORKLOADS
from .costs import AllSystemCalls, SharedMemory
from .datasets import EMPTY, EVENTS, HASHED, MANY_INDEXES, MANY_TABLES, PARTITIONS, WIDE
from .django_admin import LIBRARY, DjangoAdmin
from .empty_query import ShareOfEmptyQuery
from .gitea import FORGE, Gitea
from .losing import LOSING_WORKLOADS
from .losing_plans import LOSING_PLAN_WORKLOADS
from .measures import Probe, SystemCalls, clients_label
from .mechanisms import mechanism_workloads
from .meters import Instructions, Levels, ProcessorTime
from .model import WITH_STATEMENTS, Workload
from .notify import NOTIFY_WORKLOADS
from .orders import ORDERS
from .overflow import LEDGER, LEDGER_LOOKUP
from .pg_boss import JOBS, PgBoss
from .pgbench import RANDOM_UPDATE, UNIFORM_KEY, UPDATE, Load, mixed
from .scripts import Scripts
from .shop import SHOP_READS, SHOP_WORKLOADS
from .sites import SITE_WORKLOADS
from .size import SIZE_WORKLOADS
from .size_statements import STATEMENT_SIZE_WORKLOADS
from .steady import Throughput
from .sysbench import Sysbench
from .watched import WATCHED_WORKLOADS
from .windows import NO_SCRIPT
from .writing import WriteThroughput

LOOKUP = "SELECT abalance FROM pgbench_accounts WHERE aid = :aid;\n"
# permute() scatters the popular rows over the table.
SKEWED_KEY = "\\set aid 1 + permute(random_zipfian(0, 100000 * :scale - 1, 1.1), 100000 * :scale, 1)\n"

SELECT = Load("select-only", builtin=True)
READ_WRITE = Load("tpcb-like", builtin=True, writes=True)
ONE_WRITE_IN_TEN = Load(f"{UNIFORM_KEY}\\if random(1, 10) = 1\n{UPDATE}\\else\n{LOOKUP}\\endif\n", writes=True)
ONE_KEY = "\\set aid 1\n"
HOT_ROW = Load(ONE_KEY + LOOKUP)
ONE_WRITE_IN_TWENTY = mixed(((95, LOOKUP), (5, UPDATE)))
# With max(), the planner would walk the whole primary key for some accounts.
UNPRUNED = Load("\\set account random(1, 20000)\nSELECT sum(id) FROM entry WHERE account = :account;\n")
FEW_PAGES = Span(warm_up=10_000)
FLUSHING = {"synchronous_commit": "on"}

EVICTING_MEASURES = (
    Throughput(),
    *(Probe("misses", f"pool misses a transaction, {clients_label(clients)}", partial(probes.misses, clients=clients))
      for clients in (1, 8)),
)

SERIAL = {"max_parallel_workers_per_gather": "0"}
SORT = "SELECT * FROM pgbench_accounts WHERE aid <= {0} ORDER BY abalance OFFSET {0};\n"
COLUMN_SORTS = {
    f"width {width}": f"SELECT {', '.join(f'c{n + 1}' for n in range(width))} FROM wide ORDER BY c1 OFFSET 100000;\n"
    for width in (1, 2, 4, 8, 16, 32)}
ALLOCATOR_CASES = [memory.AllocatorCase(order, block, chunk, (24 << 20) // chunk)
                   for order in ("fifo", "lifo", "random")
                   for block, chunk in ((8 << 10, 64), (32 << 10, 512), (1 << 20, 2048))]
LARGE_FIFO_CASES = [memory.AllocatorCase("fifo", 32 << 10, 512, 1_000_000, limit) for limit in (None, "1GB")]

PLAIN_WORKLOADS = (
    Workload(
        "select-prepared", "pgbench -S -M prepared",
        SELECT,
        (Throughput("all"), Instructions(), Conflicts(), AllSystemCalls()),
    ),
    Workload(
        "empty-query", "pgbench -S -M prepared beside the empty query, over a Unix socket",
        SELECT, (ShareOfEmptyQuery(),),
    ),
    Workload(
        "empty-query-tcp", "the same over TCP, on the loopback interface",
        SELECT, (ShareOfEmptyQuery(tcp=True),),
    ),
    Workload(
        "select-simple", "pgbench -S -M simple",
        Load("select-only", "simple", builtin=True),
        (Throughput("all"), Instructions(), Conflicts(), SystemCalls()),
    ),
    Workload(
        "select-extended", "pgbench -S -M extended",
        Load("select-only", "extended", builtin=True),
        (Throughput(), Instructions()),
    ),
    Workload(
        "select-unrepeated", "unprepared lookups whose text never repeats",
        Load(UNIFORM_KEY + "SELECT abalance AS a:aid FROM pgbench_accounts WHERE aid = :aid;\n", "simple"),
        (Instructions(),),
    ),
    *(Workload(
        f"partitioned-{protocol}", f"a lookup by key in 16 partitions, -M {protocol}",
        Load("\\set id random(1, 300000)\nSELECT payload FROM hashed WHERE id = :id;\n", protocol),
        (Instructions(),), HASHED,
    ) for protocol in ("prepared", "simple")),
    Workload(
        "pipeline", "32 prepared lookups to a pipeline",
        Load("\\startpipeline\n" + (UNIFORM_KEY + LOOKUP) * 32 + "\\endpipeline\n"),
        (Throughput(),),
    ),
    Workload(
        "select-declined", "a prepared lookup under an aggregate",
        Load(UNIFORM_KEY + "SELECT sum(abalance) FROM pgbench_accounts WHERE aid = :aid;\n"),
        (Instructions(),),
    ),
    Workload(
        "sysbench-point-select", "sysbench oltp_point_select",
        Load("oltp_point_select", builtin=True), (Sysbench(),), EMPTY,
    ),
    Workload(
        "sysbench-read-only", "sysbench oltp_read_only",
        Load("oltp_read_only", builtin=True), (Sysbench(),), EMPTY,
    ),
    Workload(
        "read-write", "pgbench's default script, prepared",
        READ_WRITE,
        (WriteThroughput(), Instructions(Scripts(warm_up=200, transactions=400))),
    ),
    Workload(
        "reads-beside-writers", "prepared lookups, while other clients run the default script",
        SELECT,
        (Throughput(beside=READ_WRITE), ConflictsAmongWrites(mixed=ONE_WRITE_IN_TEN)),
    ),
    *(Workload(
        f"idle-{idle}{suffix}", f"prepared lookups, with {idle:,} idle connections{clause}",
        SELECT, measures, idle=idle, default=False,
    ) for idle in (1000, 5000) for suffix, clause, measures in (
        ("", "", (Throughput(), Conflicts())),
        ("-writers", ", beside writers",
         (Throughput(beside=READ_WRITE), ConflictsAmongWrites(mixed=ONE_WRITE_IN_TEN))))),
    Workload(
        "hot-row", "prepared lookups that all read one row",
        HOT_ROW,
        (Throughput(), Conflicts()),
    ),
    *(Workload(
        f"{name}-pgss", f"{description}, with pg_stat_statements",
        load, (Throughput(), Conflicts(short=FEW_PAGES)), settings=WITH_STATEMENTS,
    ) for name, description, load in (
        ("hot-row", "prepared lookups that all read one row", HOT_ROW),
        ("small-table", "prepared lookups in a table of one page",
         Load("\\set bid random(1, :scale)\nSELECT bbalance FROM pgbench_branches WHERE bid = :bid;\n")),
        ("index-only", "prepared lookups by an index-only scan",
         Load(UNIFORM_KEY + "SELECT aid FROM pgbench_accounts WHERE aid = :aid;\n")))),
    *(Workload(
        f"hot-row-writes{suffix}", f"95% lookups and 5% updates of one row{clause}, with hot pages on and off",
        Load(ONE_KEY + ONE_WRITE_IN_TWENTY, writes=True),
        (WriteThroughput(),), idle=idle, switch="abreast.hot_pages",
    ) for suffix, clause, idle in (("", "", 0), ("-idle", ", beside 1,000 idle connections", 1000))),
    Workload(
        "connections-pgss", "1,000 connections that have each run a lookup, with pg_stat_statements",
        SELECT, (SharedMemory(),), settings=WITH_STATEMENTS,
    ),
    Workload(
        "many-locks", "a prepared lookup in 30 partitions of three indexes each, which cannot be pruned",
        UNPRUNED, (Conflicts(short=Span(5000, 30)),),
        MANY_INDEXES, {"plan_cache_mode": "force_generic_plan"},
    ),
    Workload(
        "many-locks-planned", "the same, planned for each execution",
        UNPRUNED, (Conflicts(short=Span(500, 20)),),
        MANY_INDEXES, {"plan_cache_mode": "force_custom_plan"}, default=False,
    ),
    Workload(
        "update", "prepared updates of random rows",
        RANDOM_UPDATE,
        (Conflicts(scale=1, short=Span(3000, 200)),),  # enough to update each page several times before tracing
        settings=FLUSHING,
    ),
    *(Workload(
        f"overflowed{suffix}", f"prepared lookups{clause} beside an open transaction with 100 subtransactions",
        LEDGER_LOOKUP,
        (ConflictsBesideOverflow(short=Span(5000, 300)),),
        LEDGER, FLUSHING, standby=bool(suffix),
    ) for suffix, clause in (("", ""), ("-standby", " on a standby,"))),
    Workload(
        "serializable", "pgbench -S -M prepared, in SERIALIZABLE transactions",
        SELECT,
        (Throughput(), Conflicts()),
        settings={"default_transaction_isolation": "serializable"},
    ),
    Workload(
        "standby", "pgbench -S -M prepared on a standby that has nothing to replay",
        SELECT,
        (Throughput(), Conflicts()),
        standby=True,
    ),
    Workload(
        "standby-replaying", "the same, while other clients run the default script on its primary",
        SELECT,
        (Throughput(beside=READ_WRITE), ConflictsInReplay()),
        settings=FLUSHING,  # or commits would reach the standby in batches
        standby=True,
    ),
    Workload(
        "reads-beside-connections", "prepared lookups, while other clients connect for each lookup",
        SELECT,
        (Throughput(beside=Load("select-only", "simple", builtin=True, reconnects=True)),),
    ),
    Workload(
        "partitions", "an unprepared lookup in all of 300 partitions, 100 of them empty",
        Load("\\set id random(1, 300000)\nSELECT payload FROM parted WHERE id = :id;\n", "simple"),
        (Throughput(), SystemCalls(short=5, long=15)),
        PARTITIONS, settings={"max_locks_per_transaction": "1024"},
    ),
    Workload(
        "many-tables", "a scan of 10,000 empty child tables",
        Load("SELECT * FROM parent;\n", "simple"),
        (SystemCalls(("lseek", "open"), short=1, long=2, unit="in a second scan"),),
        MANY_TABLES, settings={"max_locks_per_transaction": "1024"}, default=False,
    ),
    Workload(
        "inserts", "single-row inserts into one table",
        Load("INSERT INTO events VALUES (:client_id, repeat('x', 200));\n", writes=True),
        (WriteThroughput((1, 8), unflushed=False),
         Probe("growth", "file extensions a page, 100 to 200 MB", probes.extensions_per_page),
         Probe("growth", "spare pages at 200 MB, %", probes.spare_percent)),
        EVENTS,
    ),
    Workload(
        "evicting-uniform", "uniform lookups in a table ten times the pool",
        SELECT,
        (*EVICTING_MEASURES, Conflicts("16MB", scale=10),
         Conflicts("128MB", scale=100, name="conflicts-large", default=False)),
        evicting=True,
    ),
    Workload(
        "evicting-skewed", "Zipfian lookups in a table ten times the pool",
        Load(SKEWED_KEY + LOOKUP),
        (*EVICTING_MEASURES, Conflicts("16MB", scale=10, default=False)),
        evicting=True,
    ),
    Workload(
        "evicting-writes", "the default script at a fixed rate, on a table ten times the pool",
        READ_WRITE,
        (Probe("writes", "pages written by backends, a transaction", probes.backend_writes, noisy=True),),
        evicting=True,
    ),
    Workload(
        "mosbench-mix", "95% lookups and 5% updates by key, in a table ten times the pool",
        Load(UNIFORM_KEY + ONE_WRITE_IN_TWENTY, writes=True),
        (WriteThroughput(),),
        evicting=True,
    ),
    Workload(
        "sort-large", "a repeated sort of 100,000 rows, with work_mem = 64MB",
        Load(SORT.format(100000)),
        (Throughput((1,)), memory.SortCounts(), memory.IdleMemory()),
        settings={**SERIAL, "work_mem": "64MB"},
    ),
    Workload(
        "sort-small", "a repeated sort of 20,000 rows",
        Load(SORT.format(20000)),
        (memory.SortCounts(),),
        settings=SERIAL,
    ),
    Workload(
        "sort-columns", "repeated sorts of 100,000 rows of 1 to 32 columns, with work_mem = 64MB",
        Load(COLUMN_SORTS["width 32"]),
        (memory.SortRate(COLUMN_SORTS), memory.SortCounts(COLUMN_SORTS)),
        WIDE, settings={**SERIAL, "work_mem": "64MB"},
    ),
    Workload(
        "allocator", "24 MB of chunks in a generation context, freed in three orders",
        Load(""),
        (memory.AllocatorTime(ALLOCATOR_CASES), memory.AllocatorCounts(ALLOCATOR_CASES)),
        EMPTY,
    ),
    Workload(
        "allocator-large", "a million chunks in a generation context, freed first in first out",
        Load(""),
        (memory.AllocatorTime(LARGE_FIFO_CASES), memory.AllocatorCounts(LARGE_FIFO_CASES)),
        EMPTY,
    ),
    Workload(
        "large-scan", "a scan of 500 MB that is in the pool",
        Load("SELECT sum(abalance) FROM pgbench_accounts;\n"),
        (memory.PageTables(),),
        settings=SERIAL, default=False,
    ),
    Workload(
        "many-clients", "pgbench -S -M prepared from 500 clients",
        SELECT,
        (memory.ManyClients(),),
        settings={"max_connections": "1000"}, default=False,
    ),
)

APPLICATION_WORKLOADS = tuple(
    Workload(name, f"{description}, with pg_stat_statements", NO_SCRIPT,
             (Instructions(application), ProcessorTime(application), Levels(application, texts=True)),
             dataset, WITH_STATEMENTS, group="applications")
    for name, description, application, dataset in (
        ("django", "Django's admin, auth and sessions", DjangoAdmin(), LIBRARY),
        ("gitea", "Gitea's API, for 20 users", Gitea(), FORGE),
        ("pg-boss", "jobs that pg-boss sends, fetches and completes", PgBoss(), JOBS)))


def _with_statements(plain: Workload) -> Workload:
    """The workload's throughput at its highest client count, and some counts, with pg_stat_statements loaded."""
    timed = plain.measures[0] if isinstance(plain.measures[0], Sysbench) else Throughput()
    counts = {"select-prepared": (Instructions(), Conflicts()), "select-simple": (Conflicts(),)}.get(plain.name, ())
    return replace(plain, name=f"{plain.name}-pgss", description=f"{plain.description}, with pg_stat_statements",
                   measures=(timed, *counts), settings={**plain.settings, **WITH_STATEMENTS})


WORKLOADS = (*PLAIN_WORKLOADS, *(
    _with_statements(workload) for workload in PLAIN_WORKLOADS
    if workload.name in ("select-prepared", "select-simple", "select-extended", "pipeline",
                         "sysbench-point-select", "sysbench-read-only")),
             *APPLICATION_WORKLOADS, *SHOP_WORKLOADS, SHOP_READS, ORDERS, *LOSING_WORKLOADS, *LOSING_PLAN_WORKLOADS,
             *SITE_WORKLOADS, *WATCHED_WORKLOADS, *CONNECTION_WORKLOADS, *STATEMENT_SIZE_WORKLOADS,
             *SIZE_WORKLOADS)

WORKLOADS += NOTIFY_WORKLOADS
WORKLOADS += tuple(mechanism_workloads(WORKLOADS))

MEASURE_NAMES = tuple(dict.fromkeys(measure.name for workload in WORKLOADS for measure in workload.measures))
