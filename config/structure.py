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

SOURCE = Path(__file__).resolve().parents[1]
SERVER = SOURCE / "src/backend/abreast"
REGISTRY = Path("core/registry.c")


def calls(objects: str) -> Iterator[str]:
    """Circles of calls between files, and uses of a folder that the README's table does not allow."""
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
        for label, prefix in re.findall(r"\n\n *(([A-Z_]+)-\d+)[.:]? ", readme.read_text()):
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
