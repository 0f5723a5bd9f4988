"""Counting the instructions of chosen backends. The server's other processes run under valgrind uncounted."""

from collections.abc import Callable
from pathlib import Path

from . import family, process
from .process import BenchError, Command
from .tool_output import parse_callgrind

# valgrind and vgdb name their pipes after these variables, which the server overwrites with its process title.
NAMELESS = ("env", *(f"--unset={name}" for name in ("LOGNAME", "USER", "HOST", "HOSTNAME")))

Order = Callable[[Path, int], object]  # start or dump


def _pipes(folder: Path) -> str:
    return f"--vgdb-prefix={folder}/vgdb"


def command(folder: Path, forks: bool = False) -> Command:
    """What to run the server under. The folder gets valgrind's pipes and profiles.

    A child inherits its parent's counts. So if the postmaster is counted while it forks, it dumps them first.
    """
    # vgdb can reach a forked process only if children are traced.
    return [*NAMELESS, "valgrind", "--quiet", "--tool=callgrind", "--instr-atstart=no", "--trace-children=yes",
            *(["--dump-before=fork"] if forks else []),
            _pipes(folder), f"--callgrind-out-file={str(folder).replace('%', '%%')}/callgrind.%p"]


def _tell(folder: Path, pid: int, *words: str) -> None:
    """vgdb wakes an idle backend by ptrace, and returns when valgrind has done as it was told."""
    process.run(*NAMELESS, "vgdb", _pipes(folder), f"--pid={pid}", "--max-invoke-ms=5", "--cmd-time-out=120", *words)


def start(folder: Path, pid: int) -> None:
    """Count from zero in an idle backend."""
    _tell(folder, pid, "-c", "instrumentation", "on", "-c", "zero")


def dump(folder: Path, pid: int) -> Path:
    """The profile of what the backend has run since the start."""
    _tell(folder, pid, "dump")
    dumps = list(folder.glob(f"callgrind.{pid}.*"))
    if not dumps:
        raise BenchError("callgrind wrote no profile")
    return max(dumps, key=lambda path: int(path.suffix[1:]))


def profiles(folder: Path) -> dict[Path, int]:
    """Each that is complete, with its process. The one without a number is written when that exits."""
    found = {path: int(path.name.split(".")[1]) for path in folder.glob("callgrind.*")}
    return {path: pid for path, pid in found.items() if path.name.count(".") == 2 or not family.exists(pid)}


def instructions(profile: Path) -> int:
    return parse_callgrind(profile.read_text(errors="replace"))
