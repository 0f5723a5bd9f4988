"""Divides Abreast into the parts that a build can do without, and decides which of them it does without.

A part is a folder of src/backend/abreast with the patches in its range, or one patch that stands alone.  Those are
the patches in core's range, and any whose header says by which folders it is needed.  The file config/left_out has a
line for each part that "make pin" has left out, and WITHOUT in the environment names more.
"""

import functools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from patching import SOURCE, UPSTREAM, applied, die, put, read, series, weave_of

SERVER = SOURCE / "src/backend/abreast"
RECORD = SOURCE / "config/left_out"
HEADING = '# "make pin" has left these parts out of the build, with those that need them.  See doc/support.md.\n'

# These warnings mean that one of PostgreSQL's functions has gone, or takes other arguments.
COMPILER_FAULT = re.compile(r"(?m)/tree/([\w/.+-]+):(\d+):.*(?:error:|undefined reference|"
                            r"-W(?:implicit-function-declaration|incompatible-pointer-types|int-conversion))")


@dataclass
class Mechanism:
    setting: str
    off: str


@dataclass
class Part:
    is_folder: bool = False
    needs: set[str] = field(default_factory=set)
    patches: set[str] = field(default_factory=set)
    mechanisms: list[Mechanism] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)  # who may change each


def registry() -> list[Mechanism]:
    text = (read(SOURCE / "src/include/abreast/registry.h") or b"").decode()
    return [Mechanism(*found) for found in re.findall(r"(?m)^ABREAST_MECHANISM\((\w+), *(\w+)\)", text)]


def folder_part(folder: str, may_use: str) -> Part:
    code = "".join(file.read_text() for file in sorted(SERVER.glob(f"{folder}/**/*.c")))
    defined = re.findall(r"(?m)^const AbreastDescriptor abreast_(\w+)_descriptor\b", code)
    settings = re.findall(r'(?s)DefineCustom\w+\("abreast\.(\w+)".*?\b(PGC_\w+)', code)
    return Part(True, {"core", *re.findall(r"\w+", may_use)} - {folder}, set(),
                [one for one in registry() if one.setting in defined], dict(settings))


def table() -> list[tuple[str, str, str]]:
    """Each folder, the first digits of its range, and the folders that it may use."""
    return re.findall(r"(?m)^\| (\w+)/ *\| (\d+)x+ \|.*\|(.*)\|$", (read(SERVER / "README") or b"").decode())


def filed_under(patch: str) -> str:
    """The folder with the narrowest range that has a patch's number."""
    ranges = sorted((len(number), folder) for folder, number, _ in table() if patch.startswith(number))
    return ranges[-1][1] if ranges else "core"


@functools.cache
def all_parts() -> dict[str, Part]:
    found = {folder: folder_part(folder, may_use) for folder, _, may_use in table()}
    for patch in series():
        owner = filed_under(patch.name)
        if owner == "core" or "Needed-by" in patch.fields:
            owner = patch.name
            found[owner] = Part(needs={"core"})
            for folder in re.findall(r"\w+", patch.fields.get("Needed-by", "")):
                if folder not in found:
                    die(f'{patch.file} is needed by "{folder}", which is not a folder of src/backend/abreast')
                found[folder].needs.add(owner)
        found[owner].patches.add(patch.name)
    return found


def owner_of(patch: str) -> str:
    return next(name for name, part in all_parts().items() if patch in part.patches)


def folders() -> list[str]:
    return [name for name, part in all_parts().items() if part.is_folder]


def named(words: Iterable[str]) -> list[str]:
    """The folders that a user has named, by their own names or by their mechanisms' settings, or as "all"."""
    known = {"all": folders()} | {folder: [folder] for folder in folders()}
    known |= {one.setting: [name] for name, part in all_parts().items() for one in part.mechanisms}
    names = [name.removeprefix("abreast.").rstrip("/") for word in words for name in re.findall(r"[^\s,]+", word)]
    if unknown := [name for name in names if name not in known]:
        die(f'there is no mechanism "{unknown[0]}"; name its setting, or "all", or one of: {" ".join(folders())}')
    return [folder for name in names for folder in known[name]]


def recorded() -> dict[str, str]:
    lines = [line.strip() for line in (read(RECORD) or b"").decode("utf-8-sig", errors="replace").splitlines()]
    reasons = {name.strip(): reason.strip() for name, _, reason in
               (line.partition(":") for line in lines if line and line[0] != "#")}
    if unknown := reasons.keys() - all_parts():
        die(f'config/left_out names "{min(unknown)}", which is neither a folder nor a patch that stands alone')
    return {name: reason or "by request" for name, reason in reasons.items()}


def record(reasons: dict[str, str]) -> None:
    lines = "".join(f"{name}: {reason}\n" for name, reason in sorted(reasons.items()))
    put(RECORD, (HEADING + lines).encode() if reasons else None)


def left_out() -> dict[str, str]:
    """Each part that the build does without, and why."""
    words = os.environ.get("WITHOUT", "")
    if "core" in (asked := named([words])) and "all" not in re.findall(r"\w+", words):
        die("WITHOUT names a part of core, which every build has")
    reasons = {folder: "by request" for folder in asked if folder != "core"} | recorded()
    while more := {name: f"it needs {min(part.needs & reasons.keys())}" for name, part in all_parts().items()
                   if name not in reasons and part.needs & reasons.keys()}:
        reasons |= more
    return reasons


def patches_left_out() -> set[str]:
    return {patch for name in left_out() for patch in all_parts()[name].patches}


def verify() -> None:
    """Check that a part needs each other part whose lines it changes.  Otherwise it could not be built without it."""
    steps = list(applied(patches_left_out()))
    for name in sorted({name for _, name, _ in steps}):
        for line in weave_of(name, steps).lines:
            if line.added_by and line.removed_by != "~":
                first, second = owner_of(line.added_by), owner_of(line.removed_by)
                if all_parts()[second].is_folder and first not in (second, *all_parts()[second].needs):
                    die(f"patch {line.removed_by} changes a line that {line.added_by} adds to {name}, "
                        f"so {second} must need {first}")


def port() -> None:
    """Try the patches on the release, and leave out each part that has one which does not apply."""
    texts: dict[str, bytes] = {}
    reasons: dict[str, str] = {}
    for patch in series():
        if faults := patch.apply(texts):
            print("\n    ".join([f"{patch.file} does not apply:", *faults]))
            reasons.setdefault(owner_of(patch.name), f"patch {patch.name[:3]} does not apply")
    record(reasons)


def suspects(file: str, number: int) -> set[str]:
    """The parts to blame for a fault in a line of the tree."""
    if ours := re.fullmatch(r"src/(?:backend|include)/abreast/([a-z_]+)\W.*", file):
        return {name for name in all_parts() if f"{ours[1]}_".startswith(f"{name}_")}
    if not (UPSTREAM / file).is_file():
        return set()
    absent = patches_left_out()
    weave = weave_of(file, list(applied(absent)))
    authors = {line.added_by for line in weave.without(absent)[number - 1:number]} - {""} or weave.patches() - absent
    found = set(map(owner_of, authors))
    return {name for name in found if all_parts()[name].is_folder} or found


def blame(log: str) -> None:
    """Leave out the parts that a compiler's messages blame, and print a line for each."""
    reasons = recorded()
    text = Path(log).read_text(errors="replace")
    for file, fault in {os.path.normpath(found[1]): found for found in COMPILER_FAULT.finditer(text)}.items():
        for name in sorted(suspects(file, int(fault[2])) - left_out().keys() - reasons.keys()):
            print(f"{name} does not compile: {text[fault.start(1):].splitlines()[0]}")
            reasons[name] = "it does not compile"
    record(reasons)


def retreat(reason: str) -> None:
    """Leave out every mechanism, or if that has been done, every patch.  Print what has gone, if anything was left."""
    for what, names in (("every mechanism", set(folders()) - {"core"}), ("every patch", set(all_parts()))):
        if rest := names - left_out().keys():
            record(recorded() | dict.fromkeys(rest, reason))
            return print(what)
