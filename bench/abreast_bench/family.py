"""The postmaster and its children, as Linux shows them."""

from contextlib import suppress
from dataclasses import dataclass
from os import sysconf
from pathlib import Path

from . import process

PROC = Path("/proc")
# Places in /proc/PID/stat, after the name.
STATE, PARENT, REAPED_USER, REAPED_SYSTEM = 0, 1, 13, 14


def _stat(pid: int) -> list[str]:
    return (PROC / str(pid) / "stat").read_text().rpartition(") ")[2].split()


def exists(pid: int) -> bool:
    return (PROC / str(pid)).exists()


@dataclass(frozen=True)
class Family:
    postmaster: int

    def states(self) -> dict[int, str]:
        """Of each member, by its process id. A child that has yet to be reaped is one."""
        found = {}
        for pid in (int(path.name) for path in PROC.iterdir() if path.name.isdigit()):
            with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
                stat = _stat(pid)
                if self.postmaster in (pid, int(stat[PARENT])):
                    found[pid] = stat[STATE]
        return found

    def await_sleep(self) -> None:
        """Until all are asleep, twice in a row. A backend still has work to do after its client has gone."""
        def asleep() -> bool:
            states = self.states()
            return set(states.values()) == {"S"} and self.states() == states

        process.wait_until(asleep, "the server's processes to sleep")

    def nanoseconds(self) -> int:
        """The processor time of all that there have been. That of the dead is known only to a tick of the clock."""
        def reaped() -> int:
            stat = _stat(self.postmaster)
            return (int(stat[REAPED_USER]) + int(stat[REAPED_SYSTEM])) * 10**9 // sysconf("SC_CLK_TCK")

        while True:  # a child that is reaped meanwhile would count twice, or not at all
            members = self.states().keys()
            with suppress(FileNotFoundError, ProcessLookupError):
                total = reaped() + sum(int((PROC / str(pid) / "schedstat").read_text().split()[0]) for pid in members)
                if self.states().keys() == members:
                    return total
