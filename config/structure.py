"""Checks the shape of the server's code, for config/lint.

Usage: structure.py calls OBJECTS | labels | names | width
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
from parts import SERVER, all_parts, filed_under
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
    for header in sorted([*SOURCE.glob("src/include/abreast/*.h"), *SERVER.rglob("*.h")]):
        text = header.read_text()
        named = Counter(symbols[word] for word in sorted(words(text) & symbols.keys()))
        if header.is_relative_to(SERVER) or named:
            folder = (header.relative_to(SERVER).parts[0] if header.is_relative_to(SERVER)
                      else named.most_common()[0][0])
            folders = dict.fromkeys(definitions(text), folder) | folders

    for patch in series():
        added = words("".join(re.findall(r"(?m)^\+(.*\n)", b"".join(patch.hunks.values()).decode())))
        used = {folders[word] for word in added & folders.keys()}
        if used and filed_under(patch.name) not in used:
            yield (f"{patch.file} is in the range of {filed_under(patch.name)}/, "
                   f"and uses only the code of {', '.join(f'{folder}/' for folder in sorted(used))}")


def may_use(folder: Path) -> dict[str, list[str]]:
    """What the table in a folder's README lets each of its subfolders use."""
    return {name: re.findall(r"\w+", callees) for name, callees in
            re.findall(r"(?m)^\| (\w+)/ .*\|(.*)\|$", (folder / "README").read_text())}


def includes() -> Iterator[tuple[Path, str, Path]]:
    """Each file of ours that includes a header by a path from its own place."""
    for path in sorted(SERVER.rglob("*.[ch]")):
        for name in re.findall(r'(?m)^#include "(.*?)"', path.read_text()):
            header = (path.parent / name).resolve()
            if header.is_file() and header.is_relative_to(SERVER):
                yield path.relative_to(SERVER), name, header.relative_to(SERVER)


def rooms(symbols: list[tuple[Path, str, Path]]) -> Iterator[str]:
    """Wrong uses of a room, which is a subfolder of a folder.  A use is a file, what it uses, and whose that is.

    A room may use those that the table in its folder's README allows.  A file at the folder's top may use any, unless
    a room uses that file, however indirectly.  A room's private.h is for its own files, and not for its other headers.
    """
    def room(file: Path) -> str:
        return file.parts[1] if len(file.parts) > 2 else ""

    uses = [(file, what, owner) for file, what, owner in (*symbols, *includes()) if file.parts[0] == owner.parts[0]]
    ground: set[Path] = set()
    while more := {owner for file, _, owner in uses if (room(file) or file in ground) and not room(owner)} - ground:
        ground |= more

    for file, what, owner in uses:
        folder, here, there = file.parts[0], room(file), room(owner)
        if there and owner.name == "private.h" and (here != there or file.suffix == ".h"):
            yield f"{file} includes {owner}, which is only for the code of {there}/"
        elif there and file in ground:
            yield f"{file} uses {what} of {owner}, though a room uses {file}"
        elif there and here and there not in (here, *may_use(SERVER / folder).get(here, [])):
            yield f"{file} uses {what} of {owner}, and {folder}/README does not let {here}/ use {there}/"


def calls(objects: str) -> Iterator[str]:
    """Circles of calls between files, and uses of a folder or a room that go against a README."""
    allowed = may_use(SERVER)
    owners: dict[str, tuple[Path, str]] = {}
    needs: list[tuple[Path, str]] = []
    for file in sorted(path.relative_to(SERVER) for path in SERVER.rglob("*.c")):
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

    yield from rooms([(file, symbol, owners[symbol][0]) for file, symbol in needs if symbol in owners])

    while True:
        try:
            return graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            yield "a circle of calls: " + ", ".join(f"{caller} calls {graph[caller].pop(callee)} in {callee}"
                                                    for caller, callee in zip(circle, circle[1:]))


def labels() -> Iterator[str]:
    """An invariant is a paragraph of its folder's README, or of a room's, that starts with its label."""
    folders = [path.parent for path in SERVER.glob("*/Makefile")]
    defined: Counter[str] = Counter()
    for readme in (path.with_name("README") for path in sorted(SERVER.glob("*/**/Makefile"))):
        if not readme.exists():
            yield f"{readme.relative_to(SOURCE)} is missing"
            continue
        for label, prefix in re.findall(r"\n\n *(([A-Z_]+)-\d+)[.:]? ", readme.read_text()):
            defined[label] += 1
            if prefix != readme.relative_to(SERVER).parts[0].upper():
                yield f"{readme.relative_to(SOURCE)} defines {label}, which is not named after its folder"
    yield from (f"{label} is defined {times} times" for label, times in defined.items() if times > 1)

    cited = re.compile(rf"\b(?:{'|'.join(folder.name.upper() for folder in folders)})-\d+\b")
    for path in sorted(path for top in ("contrib", "doc", "patches", "src") for path in (SOURCE / top).rglob("*")):
        if path.is_file():
            for label in sorted(set(cited.findall(path.read_text(errors="replace"))) - set(defined)):
                yield f"{path.relative_to(SOURCE)} cites {label}, which no README defines"


def width() -> Iterator[str]:
    """Lines that are too wide.  pgindent breaks no line of code, and wraps no comment that starts at the margin.

    As in PostgreSQL, code may run a little over 80 columns, and a message stays on one line so that it can be found.
    """
    for path in sorted(path for top in ("bench", "contrib", "src") for path in (SOURCE / top).rglob("*.[ch]")):
        for number, line in enumerate(path.read_text().expandtabs(4).splitlines(), 1):
            limit = 80 if line.startswith((" *", "/*")) else 100
            if len(line) > limit and not re.search(r'"[^"]{40,}"', line):
                yield f"{path.relative_to(SOURCE)}:{number} is wider than {limit} columns"


def names() -> Iterator[str]:
    """A folder that holds one mechanism has its name."""
    for folder, part in all_parts().items():
        settings = [mechanism.setting for mechanism in part.mechanisms]
        if len(settings) == 1 and folder not in ("core", *settings):
            yield f"src/backend/abreast/{folder} must have the name of its mechanism, {settings[0]}"


if __name__ == "__main__":
    checks = {"labels": labels, "names": names, "width": width}
    sys.exit("\n".join(calls(sys.argv[2]) if sys.argv[1] == "calls" else checks[sys.argv[1]]()) or None)
