"""What large sites send: partitions, tenants, a job queue and searches. Each has a schema and a script."""

from pathlib import Path

from .datasets import Dataset
from .meters import Instructions, Levels, PrivateMemory
from .model import WITH_STATEMENTS, Workload
from .pgbench import Load
from .scripts import Scripts

FOLDER = Path(__file__).resolve().parents[1] / "sites"


def _site(name: str, description: str, protocol: str, warm_up: int) -> Workload:
    scripts = Scripts(warm_up=warm_up, transactions=400)
    return Workload(
        name, f"{description}, -M {protocol}, with pg_stat_statements",
        Load((FOLDER / f"{name}.pgbench").read_text(), protocol, writes=True),
        (Instructions(scripts), Levels(scripts), PrivateMemory(scripts)),
        Dataset(f"site-{name}", (FOLDER / f"{name}.sql").read_text()), WITH_STATEMENTS, group="sites")


SITE_WORKLOADS = (
    _site("tenants", "200 tenants with a schema each", "simple", 4000),
    _site("roles", "200 tenants with a role each, under row security", "simple", 4000),
    _site("events", "ranges of time over 100 partitions", "extended", 400),
    _site("queue", "a job queue with a partition for each queue", "extended", 300),
    _site("search", "conditions that are neither an equality nor a plain range", "simple", 300),
)
