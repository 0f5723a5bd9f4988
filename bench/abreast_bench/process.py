"""Child processes, and ending cleanly on an error or a signal."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | int | Path]

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
PATIENCE = 600  # seconds; a large pool is slow to start and to write out


class BenchError(Exception):
    """A failure whose message is all that the user needs to see."""


def refuse_root() -> None:
    if os.geteuid() == 0:
        raise BenchError("PostgreSQL does not run as root; run this as an unprivileged user")


def missing(*programs: str) -> str | None:
    """Says which of the programs is not installed, if one is not."""
    return next((f"{program} is not installed" for program in programs if not shutil.which(program)), None)


def clean_environment() -> dict[str, str]:
    """Ours, without the variables that would point a client elsewhere or translate its output."""
    return {name: value for name, value in os.environ.items() if not name.startswith("PG")} | {"LC_ALL": "C"}


def signal_group(child: "subprocess.Popen[str]", number: signal.Signals) -> None:
    if child.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, number)


@dataclass(frozen=True)
class Child:
    program: str
    popen: "subprocess.Popen[str]"

    def has_ended(self) -> bool:
        return self.popen.poll() is not None

    def finish(self) -> str:
        """Wait for it to succeed, and return its output."""
        output, errors = self.popen.communicate()
        if status := self.popen.returncode:
            raise BenchError(f"{self.program} failed: {(errors or output).strip() or f'status {status}'}")
        return output


@contextmanager
def started(command: Command, environment: Mapping[str, str] | None = None,
            errors: int = subprocess.PIPE) -> Iterator[Child]:
    """Start a command, which does not outlive the block."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, env=clean_environment() | dict(environment or {}), cwd="/", text=True,
                          errors="replace", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors,
                          start_new_session=True) as child:
        try:
            yield Child(Path(words[0]).name, child)
        finally:
            signal_group(child, signal.SIGKILL)
            child.wait()


def run(*command: str | int | Path, environment: Mapping[str, str] | None = None, errors: int = subprocess.PIPE) -> str:
    with started(command, environment, errors) as child:
        return child.finish()


def wait_until(condition: Callable[[], bool], what: str, pause: float = 0.02) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise BenchError(f"gave up waiting for {what} after {PATIENCE} seconds")
        time.sleep(pause)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C until the block ends. Start no process inside: it would inherit the mask."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _interrupt(number: int, frame: object) -> None:
    for ending in ENDING_SIGNALS:
        signal.signal(ending, signal.SIG_IGN)  # a second Ctrl-C must not cut the clean-up short
    raise KeyboardInterrupt


def exit_status(program: str, body: Callable[[], None]) -> int:
    """Run a program's body so that every ending signal unwinds it, and a failure is one message."""
    for ending in ENDING_SIGNALS:
        if signal.getsignal(ending) != signal.SIG_IGN:  # respect nohup
            signal.signal(ending, _interrupt)
    try:
        body()
    except (BenchError, OSError) as error:
        print(f"{program}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"{program}: interrupted", file=sys.stderr)
        return 130
    return 0
