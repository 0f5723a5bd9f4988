"""Reading what callgrind, strace, addr2line and the kernel write."""

import re
from collections import Counter

from .process import BenchError

# The system calls behind each name that a measure can ask for.
CALL_FAMILIES = {
    "lseek": ("lseek", "_llseek"),
    "stat": ("stat", "lstat", "fstat", "newfstatat", "statx", "stat64", "lstat64", "fstat64", "fstatat64"),
    "open": ("open", "openat", "openat2"),
}


def parse_callgrind(profile: str) -> int:
    """The instructions that a process ran."""
    total = re.search(r"^totals: (\d+)", profile, re.MULTILINE)
    if not total:
        raise BenchError("callgrind's profile holds no total")
    return int(total[1])


def parse_strace(trace: str) -> Counter[str]:
    """How often one process made each system call."""
    return Counter(re.findall(r"^(\w+)\(", trace, re.MULTILINE))


def parse_addr2line(output: str) -> dict[int, str]:
    """From "addr2line -aif": at each address, the innermost function that is more than an atomic primitive."""
    functions = {}
    for block in re.split(r"^(?=0x)", output, flags=re.MULTILINE)[1:]:
        address, *lines = block.splitlines()
        names = lines[::2]
        functions[int(address, 16)] = next(
            (name for name in names if not name.startswith(("pg_atomic", "tas", "dlist"))), names[-1])
    return functions


def parse_shared_mappings(maps: str) -> dict[str, int]:
    """From /proc/PID/maps: the bytes of each writable shared mapping, under a name that all processes agree on."""
    return {name: int(end, 16) - int(begin, 16)
            for begin, end, name in re.findall(r"^(\w+)-(\w+) rw-s (\w+ \S+ \d+)", maps, re.MULTILINE)}


def calls_of(family: str) -> tuple[str, ...]:
    """A name that is not a family's stands for the one system call."""
    return CALL_FAMILIES.get(family, (family,))
