"""The shop: a small application's schema, and a pgbench script for each kind of statement that it sends."""

from pathlib import Path

from .conflict_measures import ConflictsOfScripts
from .conflict_trace import Span
from .datasets import Dataset
from .meters import Instructions, Levels
from .model import WITH_STATEMENTS, Workload
from .pgbench import Load
from .scripts import Scripts

FOLDER = Path(__file__).resolve().parents[1] / "shop"
SHOP = Dataset("shop", (FOLDER / "schema.sql").read_text())

# In the order of their names, which puts the reads before the writes.
TEXTS = {path.stem: path.read_text() for path in sorted(FOLDER.glob("*.pgbench"))}
READS = {name: text for name, text in TEXTS.items() if name.startswith("read-")}
SCRIPTS = Scripts(TEXTS, warm_up=60, transactions=100, role="shop")

SHOP_WORKLOADS = tuple(Workload(
    f"shop-{protocol}", f"each script of bench/shop, -M {protocol}",
    Load("", protocol, writes=True),
    (Instructions(SCRIPTS, means={"reads": "read-", "writes": "write-"}), Levels(SCRIPTS)),
    SHOP, group="shop",
) for protocol in ("simple", "prepared"))

SHOP_READS = Workload(
    "shop-reads-pgss", "each read of bench/shop, -M simple, with pg_stat_statements",
    Load("", "simple", role="shop"),
    (ConflictsOfScripts(named=READS, short=Span(2000, 150)),),
    SHOP, WITH_STATEMENTS,
)
