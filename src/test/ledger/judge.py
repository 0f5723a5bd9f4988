"""Holds the differences that the ledger's library has logged against the ledger, and prints those that it lacks."""
import argparse
import bisect
import functools
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[3]
LEDGER = ROOT / "src/backend/abreast/parked_backends/ledger"

MOMENTS = ("login", "ready")
TREATMENTS = ("process", "new", "cache", "scratch", "running", "emptied", "chosen", "shows")
KINDS = ("context", "table", "descriptor", "setting", "defined", "parameter", "message", "process")
LIMITED = ("context", "descriptor")  # an entry for one of these says how many more there may be
COVERAGE = "__gcov"  # stands for all the counters of a build with --enable-coverage
SANITIZER = "__odr_asan"  # AddressSanitizer's flag for each global variable, which it sets when a library is loaded
SOURCES = ("contrib", "src/backend", "src/common", "src/include/abreast", "src/pl", "src/port", "src/timezone")
SYMBOL = re.compile(r"^ *\d+: (\w+) +(\w+) (OBJECT|FILE) +(\w+) +\w+ +(\w+) ?(\S*)", re.M)  # a line of readelf's


class Entry(NamedTuple):
    place: str  # a kind of fact, or the file that defines a variable
    name: str
    moments: tuple[str, ...]
    most: float
    line: int


class Difference(NamedTuple):
    moment: str
    place: str  # empty for a variable that is not static, since its symbol names no file
    name: str


class Symbol(NamedTuple):
    start: int
    end: int
    file: str
    name: str


@dataclass
class Verdict:
    new: int = 0  # sessions
    reused: int = 0
    listed: set[Difference] = field(default_factory=set)
    unlisted: dict[Difference, str] = field(default_factory=dict)

    def complaints(self) -> list[str]:
        return [f"at {moment}, {place or 'global'}: {name} {detail}"
                for (moment, place, name), detail in sorted(self.unlisted.items())]


def read_ledger(text: str) -> list[Entry]:
    entries: list[Entry] = []
    moments: tuple[str, ...] = ()
    last = "reason"
    for number, line in enumerate(text.splitlines(), 1):
        if not line or line.startswith("#"):
            continue
        if last == "reason" and (heading := re.fullmatch(rf"(?:{'|'.join(TREATMENTS)})(?: at (login|ready))?", line)):
            moments, last = (heading[1],) if heading[1] else MOMENTS, "heading"
        elif last != "reason" and (files := re.fullmatch(r"  ([\w-]+\.c|libc): ([\w ]+)", line)):
            entries += [Entry(files[1], name, moments, 0, number) for name in files[2].split()]
            last = "names"
        elif last != "reason" and (fact := re.fullmatch(rf"  ({'|'.join(KINDS)}): (.+?)(?: \+(\d+|many))?", line)):
            most = float("inf") if fact[3] == "many" else int(fact[3] or 1)
            entries.append(Entry(fact[1], fact[2], moments, most, number))
            last = "names"
        elif last != "heading" and line.startswith("\t"):
            last = "reason"
        else:
            raise ValueError(f"line {number} of the ledger is out of place: {line}")
    if last != "reason":
        raise ValueError("the ledger's last entry has no reason")
    return entries


def source_name(symbol: str) -> str:
    """A function's static variable is "name.3" to gcc, and "function.name" to clang."""
    for tool in (COVERAGE, SANITIZER):
        if symbol.startswith(tool):
            return tool
    return [part for part in symbol.partition("@")[0].split(".") if not part.isdigit()][-1]


class Variables:
    """The variables of a program or a library."""

    def __init__(self, path: str) -> None:
        listing = subprocess.check_output(["readelf", "--wide", "--sections", "--syms", path], text=True,
                                          env={**os.environ, "LC_ALL": "C"})
        sections = re.findall(r"\[ *(\d+)\] \.(?:data|bss) +\w+ +(\w+) \w+ (\w+)", listing)
        self.sections = {number: (int(start, 16), int(start, 16) + int(size, 16)) for number, start, size in sections}
        if "'.symtab'" not in listing:
            raise ValueError(f"{path} has been stripped of its symbols")
        self.symbols = []
        file = ""
        for start, size, kind, binding, section, name in SYMBOL.findall(listing.partition("'.symtab'")[2]):
            if kind == "FILE":
                file = Path(name).name
            elif section in self.sections and int(size, 0):
                self.symbols.append(Symbol(int(start, 16), int(start, 16) + int(size, 0),
                                           file if binding == "LOCAL" else "", source_name(name)))
        self.symbols.sort()

    def within(self, start: int, end: int) -> Iterator[Symbol]:
        """The rest of the writable segment is the loader's.  Bytes that have no symbol are named by their address."""
        for low, high in self.sections.values():
            at = max(start, low)
            while at < min(end, high):
                after = bisect.bisect_right(self.symbols, at, key=lambda symbol: symbol.start)
                if after and at < self.symbols[after - 1].end:
                    symbol = self.symbols[after - 1]
                else:
                    symbol = Symbol(at, self.symbols[after].start if after < len(self.symbols) else high, "", hex(at))
                yield symbol
                at = symbol.end


def can_be_judged(program: Path) -> bool:
    """Stripping a program removes its symbols, and optimising it as a whole loses their files."""
    try:
        return any(symbol.file == "xact.c" for symbol in Variables(str(program)).symbols)
    except ValueError:
        return False


class Ledger:
    def __init__(self, text: str) -> None:
        self.entries = read_ledger(text)
        self.variables = {Difference(moment, place, entry.name) for entry in self.entries if entry.place not in KINDS
                          for moment in entry.moments for place in (entry.place, "")}
        self.facts = [(entry, re.compile(".*".join(map(re.escape, entry.name.split("*")))))
                      for entry in self.entries if entry.place in KINDS]

    def lists(self, difference: Difference, before: str, after: str) -> bool:
        if difference.place not in KINDS:
            return difference in self.variables or difference.name in (COVERAGE, SANITIZER)
        change = abs(int(after or 0) - int(before or 0)) if difference.place in LIMITED else 0
        return any(entry.place == difference.place and difference.moment in entry.moments and change <= entry.most
                   and pattern.fullmatch(difference.name) for entry, pattern in self.facts)

    def judge(self, log: str) -> Verdict:
        verdict = Verdict()
        variables_of = functools.cache(Variables)
        lists = functools.cache(self.lists)
        seen: set[tuple[str, str, str]] = set()
        for line in log.split("\n")[:-1]:
            moment, predecessor, kind, name, before, after = line.split("\t")
            found = []
            if kind == "session":
                verdict.new += (moment, name) == ("ready", "new")
                verdict.reused += (moment, name) == ("ready", "reused")
            elif kind == "bytes":
                for run in after.split():
                    if (moment, name, run) not in seen:
                        seen.add((moment, name, run))
                        start, end = (int(address, 16) for address in run.split("-"))
                        found += [(Difference(moment, symbol.file, symbol.name), "", "")
                                  for symbol in variables_of(name).within(start, end)]
            else:
                found.append((Difference(moment, kind, name), before, after))
            for difference, old, new in found:
                if lists(difference, old, new):
                    verdict.listed.add(difference)
                else:
                    values = f'was "{old}", and is "{new}"' if old or new else "changed"
                    verdict.unlisted.setdefault(difference, f'{values} after "{predecessor}"')
        return verdict

    def stale(self, tree: Path) -> list[str]:
        """The entries that name nothing.  We go by the source, since each build lacks some of the symbols."""
        texts: dict[str, str] = {}
        for folder in SOURCES:
            for path in (tree / folder).rglob("*.[ch]"):
                texts[path.name] = texts.get(path.name, "") + path.read_text(errors="replace")
        everything = "".join(texts.values())

        @functools.cache
        def identifiers(file: str) -> set[str]:
            text = texts.get(file, "")
            # A symbol's file is the one that was compiled, though the variable may be in one that it includes.
            for included in re.findall(r'^#include "(?:abreast/(\w+\.h)|(\w+\.c))"', text, re.M):
                text += texts.get("".join(included), "")
            return set(re.findall(r"\w+", re.sub(r"/\*.*?\*/", "", text, flags=re.S)))

        def exists(entry: Entry) -> bool:
            if entry.place.endswith(".c"):
                return entry.name in identifiers(entry.place)
            if entry.place in ("context", "table", "setting", "parameter"):
                return all(f'"{part.removeprefix("table ")}"' in everything
                           for part in entry.name.split(" > ") if "*" not in part)
            return True

        return [f"line {entry.line} of the ledger names {entry.place}: {entry.name}, which does not exist"
                for entry in self.entries if not exists(entry)]


def judge_cluster(data_directory: Path, ledger: Path = LEDGER) -> Verdict:
    return Ledger(ledger.read_text()).judge((data_directory / "ledger.log").read_text(errors="replace"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ledger", type=Path, default=LEDGER)
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("data_directory", type=Path, nargs="?", help="that of a server which preloaded the library")
    job.add_argument("--stale", action="store_true", help="print the entries that name nothing in the tree")
    options = parser.parse_args()
    try:
        if options.stale:
            complaints = Ledger(options.ledger.read_text()).stale(ROOT)
        else:
            verdict = judge_cluster(options.data_directory, options.ledger)
            print(f"{verdict.reused} of {verdict.new + verdict.reused} sessions were on a reused process, with "
                  f"{len(verdict.listed)} differences that the ledger lists, and {len(verdict.unlisted)} that it lacks")
            complaints = verdict.complaints()
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        complaints = [str(error)]
    sys.stdout.writelines(f"{complaint}\n" for complaint in complaints)
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main())
