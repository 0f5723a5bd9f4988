"""pgbench scripts as a scenario. They share one session, because valgrind translates the server anew for each."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from . import process
from .pgbench import Load, Run
from .process import BenchError
from .server import Server
from .windows import Meter, Scenario, Window


def in_sequence(scripts: Sequence[str], warm_up: int, transactions: int) -> str:
    """One script that repeats each of these in turn. After the warm-up and at the end of each, it reads a pipe."""
    each = warm_up + transactions
    text = f"\\set turn :step / {each}\n\\set repeat :step % {each}\n\\set step :step + 1\n"
    for index, script in enumerate(scripts):
        text += (f"\\if :turn = {index}\n"
                 f'\\if :repeat = {warm_up}\n\\shell cat "$PIPES/{index}.start"\n\\endif\n'
                 f"{script}\n"
                 f'\\if :repeat = {each - 1}\n\\shell cat "$PIPES/{index}.end"\n\\endif\n'
                 "\\endif\n")
    return text


@contextmanager
def _held_at(pipe: Path, pgbench: process.Child) -> Iterator[None]:
    """Wait until pgbench reads the pipe, and keep it there for the length of the block."""
    opened: list[int] = []

    def has_reader() -> bool:
        with suppress(OSError):
            opened.append(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
        return bool(opened) or pgbench.has_ended()

    process.wait_until(has_reader, "pgbench")
    if not opened:
        raise BenchError(f"pgbench ended early:\n{pgbench.finish()}")
    try:
        yield
    finally:
        os.close(opened[0])


@dataclass(frozen=True)
class Scripts(Scenario):
    """A window for each named script, or one for the workload's own, by the workload's protocol."""

    named: Mapping[str, str] | None = None
    warm_up: int = 300
    transactions: int = 500
    role: str | None = None

    def run(self, server: Server, load: Load, meter: Meter) -> None:
        scripts = self.named or {"": load.text(server.client_bindir)}
        whole = Load(in_sequence(list(scripts.values()), self.warm_up, self.transactions), load.protocol)
        run = Run(transactions=len(scripts) * (self.warm_up + self.transactions))
        environment = server.client_environment | {"PIPES": str(server.scratch), "PGUSER": self.role or server.owner}
        pipes = [[server.scratch / f"{index}.{end}" for end in ("start", "end")] for index in range(len(scripts))]
        for pipe in sum(pipes, []):
            os.mkfifo(pipe)
        with process.started([*server.pgbench_command(whole, run), "--define=step=0"], environment) as pgbench:
            for name, (start, end) in zip(scripts, pipes):
                with ExitStack() as pause:
                    pause.enter_context(_held_at(start, pgbench))
                    with meter(Window(name, self.transactions)):
                        pause.close()
                        pause.enter_context(_held_at(end, pgbench))
            pgbench.finish()
