"""pgbench's command line and its output."""

import hashlib
import os
import re
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from . import process
from .process import BenchError


@dataclass(frozen=True)
class Load:
    """What a client sends: the text of a pgbench script, or the name of a built-in one."""

    script: str
    protocol: str = "prepared"
    builtin: bool = False
    writes: bool = False  # if so, each turn gets a fresh copy of the data
    reconnects: bool = False  # for every transaction
    role: str | None = None  # in place of the cluster's owner

    def text(self, bindir: Path) -> str:
        """The script, which the pgbench in this folder shows if it is a built-in one."""
        if not self.builtin:
            return self.script
        shown = process.run(bindir / "pgbench", f"--show-script={self.script}", errors=subprocess.STDOUT)
        return shown.partition("\n")[2]  # the first line is its name

    def arguments(self, folder: Path) -> list[str]:
        """The options that select this load. A script is written into the folder."""
        words = [f"--protocol={self.protocol}", *(["--connect"] if self.reconnects else []),
                 *([f"--username={self.role}"] if self.role else [])]
        if self.builtin:
            return [*words, f"--builtin={self.script}"]
        path = folder / f"{hashlib.sha256(self.script.encode()).hexdigest()[:12]}.sql"
        path.write_text(self.script)
        return [*words, f"--file={path}@1"]  # an explicit weight, in case the path holds an @


UNIFORM_KEY = "\\set aid random(1, 100000 * :scale)\n"
UPDATE = "UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :aid;\n"
RANDOM_UPDATE = Load(UNIFORM_KEY + UPDATE, writes=True)


def mixed(scripts: Iterable[tuple[int, str]]) -> str:
    """One script that runs one of these each time, with a chance in proportion to its weight."""
    text, total = "", 0
    for weight, script in scripts:
        total += weight
        text += f"\\{'elif' if text else 'if'} :choice <= {total}\n{script}"
    return f"\\set choice random(1, {total})\n{text}\\endif\n"


@dataclass(frozen=True)
class Run:
    """How much of a load to send: for some seconds, or some transactions from each client."""

    clients: int = 1
    seconds: int = 0
    transactions: int = 0
    seed: int = 1
    rate: int = 0  # transactions a second over all clients; 0 is no limit

    def arguments(self) -> list[str]:
        threads = min(self.clients, len(os.sched_getaffinity(0)))
        return [f"--client={self.clients}", f"--jobs={threads}", f"--random-seed={self.seed}",
                f"--time={self.seconds}" if self.seconds else f"--transactions={self.transactions}",
                *([f"--rate={self.rate}"] if self.rate else [])]


def parse_tps(output: str) -> float:
    failed = re.search(r"^number of failed transactions: (\d+)", output, re.MULTILINE)
    if failed and int(failed[1]):
        raise BenchError(f"{failed[1]} of pgbench's transactions failed")
    tps = re.search(r"^tps = ([\d.]+) ", output, re.MULTILINE)
    if not tps:
        raise BenchError(f"pgbench reported no throughput:\n{output}")
    return float(tps[1])
