"""The instruments."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from . import process
from .model import Figure, Measure, Turn
from .pgbench import Load
from .server import Server
from .tool_output import calls_of, parse_strace


def clients_label(clients: int) -> str:
    return "1 client" if clients == 1 else f"{clients} clients"


@dataclass
class SystemCalls(Measure):
    """A long run less a short one, so that connecting and filling the backend's caches cancel out."""

    families: tuple[str, ...] = ("lseek", "stat")  # system calls, or keys of CALL_FAMILIES
    short: int = 20
    long: int = 120
    unit: str = "a transaction"
    name = "syscalls"

    def obstacle(self) -> str | None:
        return process.missing("strace")

    def take(self, turn: Turn) -> list[Figure]:
        server, load = turn.without_parking().server(), turn.workload.load

        def count(transactions: int) -> Counter[str]:
            pid = server.pgbench_backend(load, transactions)
            return parse_strace((server.scratch / f"strace.{pid}").read_text(errors="replace"))

        # With "?", strace passes over a call that this architecture lacks.
        traced = ",".join(f"?{call}" for family in self.families for call in calls_of(family))
        with turn.warm(server, ["strace", "-ff", "--seccomp-bpf", f"--trace={traced}",
                                f"--output={server.scratch}/strace"]):
            count(self.short)  # fills the caches that backends share
            short, long = count(self.short), count(self.long)
        return [Figure(f"{family} calls {self.unit}",
                       sum(long[call] - short[call] for call in calls_of(family)) / (self.long - self.short))
                for family in self.families]


@dataclass
class Probe(Measure):
    """Any function from a running, warm server and the workload's load to a number."""

    name: str
    label: str
    function: Callable[[Server, Load], float]
    noisy: bool = False

    def take(self, turn: Turn) -> list[Figure]:
        with turn.warm(turn.server()) as server:
            return [Figure(self.label, self.function(server, turn.workload.load))]
