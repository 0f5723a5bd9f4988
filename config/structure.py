"""Checks the shape of the server's code, for config/lint.

Usage: structure.py calls OBJECTS | labels
OBJECTS is the folder in which src/backend/abreast has been compiled.
"""

import graphlib
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from definitions import blanked, definitions
from parts import SERVER, filed_under
from patching import SOURCE, series

REGISTRY = Path("core/registry.c")


def words(code: str) -> set[str]:
    return set(re.findall(r"\w+", blanked(code)))


def misfiled(symbols: dict[str, str]) -> Iterator[str]:
    """Patches that use some of our code, and none of the folder in whose range they are.

    The folder of each linked symbol is given.  A public header's macros and inline functions count for the folder that
    has most of the symbols that it names.
    """
    folders = dict(symbols)
    for header in sorted([*SOURCE.glob("src/include/abreast/*.h"), *SERVER.glob("*/*.h")]):
        text = header.read_text()
        named = Counter(symbols[word] for word in sorted(words(text) & symbols.keys()))
        if header.is_relative_to(SERVER) or named:
            folder = header.parent.name if header.is_relative_to(SERVER) else named.most_common()[0][0]
            folders = dict.fromkeys(definitions(text), folder) | folders

    for patch in series():
        added = words("".join(re.findall(r"(?m)^\+(.*\n)", b"".join(patch.hunks.values()).decode())))
        used = {folders[word] for word in added & folders.keys()}
        if used and filed_under(patch.name) not in used:
            yield (f"{patch.file} is in the range of {filed_under(patch.name)}/, "
                   f"and uses only the code of {', '.join(f'{folder}/' for folder in sorted(used))}")


def calls(objects: str) -> Iterator[str]:
    """Circles of calls between files, and uses of a folder, by a file or a patch, that go against the README."""
    allowed = {folder: re.findall(r"\w+", callees) for folder, callees in
               re.findall(r"(?m)^\| (\w+)/ .*\|(.*)\|$", (SERVER / "README").read_text())}
    owners: dict[str, tuple[Path, str]] = {}
    needs: list[tuple[Path, str]] = []
    for file in sorted(path.relative_to(SERVER) for path in SERVER.glob("*/*.c")):
        symbols = subprocess.check_output(["nm", "-gP", Path(objects, file).with_suffix(".o")], text=True)
        for symbol, kind in re.findall(r"(?m)^(\S+) (\S)", symbols):
            if kind == "U":
                needs.append((file, symbol))
            else:
                owners[symbol] = file, kind

    yield from misfiled({symbol: file.parts[0] for symbol, (file, _) in owners.items()})

    graph: dict[Path, dict[Path, str]] = {}
    for file, symbol in needs:
        owner, kind = owners.get(symbol, (file, ""))
        if kind == "T":
            graph.setdefault(file, {})[owner] = symbol
        here, there = file.parts[0], owner.parts[0]
        if there not in (here, "core", *allowed.get(here, [])) and (file != REGISTRY or kind == "T"):
            yield f"{file} uses {symbol} of {owner}, and src/backend/abreast/README does not let {here}/ use {there}/"

    while True:
        try:
            return graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            yield "a circle of calls: " + ", ".join(f"{caller} calls {graph[caller].pop(callee)} in {callee}"
                                                    for caller, callee in zip(circle, circle[1:]))


def labels() -> Iterator[str]:
    """An invariant is a paragraph of its folder's README that starts with its label."""
    folders = [path.parent for path in SERVER.glob("*/Makefile")]
    defined: Counter[str] = Counter()
    for readme in (folder / "README" for folder in folders):
        if not readme.exists():
            yield f"{readme.relative_to(SOURCE)} is missing"
            continue
        for label, prefix in re.findall(r"\n\n *(([A-Z]+)-\d+)[.:]? ", readme.read_text()):
            defined[label] += 1
            if prefix != readme.parent.name.upper():
                yield f"{readme.relative_to(SOURCE)} defines {label}, which is not named after its folder"
    yield from (f"{label} is defined {times} times" for label, times in defined.items() if times > 1)

    cited = re.compile(rf"\b(?:{'|'.join(folder.name.upper() for folder in folders)})-\d+\b")
    for path in sorted(path for top in ("contrib", "doc", "patches", "src") for path in (SOURCE / top).rglob("*")):
        if path.is_file():
            for label in sorted(set(cited.findall(path.read_text(errors="replace"))) - set(defined)):
                yield f"{path.relative_to(SOURCE)} cites {label}, which no README defines"


if __name__ == "__main__":
    sys.exit("\n".join(calls(sys.argv[2]) if sys.argv[1] == "calls" else labels()) or None)
