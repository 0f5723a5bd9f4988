"""Compares the code that each mechanism rests on with that code as it was last reviewed.

Each folder of src/backend/abreast has a file rests_on.  Under a line such as "[setting setting]", each entry gives a
path in PostgreSQL's tree, a name or "*", and a sum.  The section "[core]" concerns every mechanism.  The section
"[always]" has what the folder replaces even when it is off, so "make pin" leaves the folder out if any of that changes.

build/reviewed keeps the reviewed texts by their sums, so that differences can be shown once that release has gone.
"""

import functools
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import parts
from definitions import definitions, digest, source_of
from patching import SOURCE, UPSTREAM, WORK, applied, die, diff, put, read

REVIEWED, SUMS = WORK / "reviewed", WORK / "upstream.sums"
HOOKED = '# The patches change these.  "make format" writes the rest of this file.\n'


@dataclass
class Entry:
    folder: str
    settings: list[str]
    always: bool
    with_helpers: bool
    path: str
    name: str
    sum: str

    @property
    def key(self) -> str:
        return f"{self.path} {self.name}"

    @property
    def title(self) -> str:
        return self.path.removeprefix("src/backend/") if self.name == "*" else self.name

    def source(self) -> str | None:
        return source_of(UPSTREAM, self.path, self.name, self.with_helpers)


def list_of(folder: str) -> Path:
    return parts.SERVER / folder / "rests_on"


def text_of(folder: str) -> str:
    if (text := read(list_of(folder))) is None:
        die(f"{list_of(folder).relative_to(SOURCE)} is missing")
    return text.decode("utf-8-sig").replace("\r\n", "\n")


def parsed(folder: str, text: str) -> list[Entry | str]:
    """A list's entries, among its other lines."""
    own = [mechanism.setting for mechanism in parts.all_parts()[folder].mechanisms]
    every = [mechanism.setting for part in parts.all_parts().values() for mechanism in part.mechanisms]
    items: list[Entry | str] = []
    settings: list[str] = []
    always = is_hooked = False
    for number, line in enumerate(text.splitlines(), 1):
        where = f"{list_of(folder).relative_to(SOURCE)}, line {number}"
        is_hooked = is_hooked or line == HOOKED.rstrip()
        if section := re.fullmatch(r"\[(.*)\]", line.strip()):
            always = section[1] == "always"
            settings = own if always else every if section[1] == folder == "core" else section[1].split()
            if settings is not every and not set(settings) <= set(own):
                die(f"{where}: the mechanisms of this folder are {' '.join(own)}")
        if section or line.strip()[:1] in ("", "#"):
            items.append(line)
        elif settings and (entry := re.fullmatch(r"(\S+)\s+(\w+|\*)\s*(\w*)", line.strip())):
            items.append(Entry(folder, settings, always, not always and not is_hooked, entry[1], entry[2], entry[3]))
        else:
            die(f'{where}: an entry is a path and a name, and comes after a line such as "[{own[0]}]"')
    return items


def entries(folder: str) -> list[Entry]:
    return [item for item in parsed(folder, text_of(folder)) if isinstance(item, Entry)]


@functools.cache
def known_sums() -> dict[str, str]:
    """The release's sums that have been taken so far.  config/assemble removes the file when it unpacks another."""
    return dict(json.loads(read(SUMS) or b"{}"))


def sum_of(entry: Entry) -> str:
    if (key := f"{entry.key} {entry.with_helpers}") not in known_sums():
        source = entry.source()
        known_sums()[key] = "gone" if source is None else digest(source)
    return known_sums()[key]


def changed() -> list[Entry]:
    found = [entry for folder in parts.folders() for entry in entries(folder) if entry.sum != sum_of(entry)]
    put(SUMS, json.dumps(known_sums()).encode())
    return found


def standing_down() -> dict[str, str]:
    """The setting of each mechanism that is built and is off by default, and the reason."""
    absent = {mechanism.setting for name in parts.left_out() for mechanism in parts.all_parts()[name].mechanisms}
    titles: dict[str, dict[str, None]] = {}
    for entry in changed():
        if entry.always and entry.sum and entry.folder not in parts.left_out():
            die(f'PostgreSQL has changed {entry.title}, which {entry.folder} replaces; run "make pin" to leave it out')
        for setting in sorted(set(entry.settings) - absent):
            titles.setdefault(setting, {})[entry.title] = None
    return {setting: f"PostgreSQL has changed {first}" + (f" and {len(rest)} more" if rest else "")
            for setting, (first, *rest) in titles.items()}


def leave_out_replaced() -> None:
    """Leave out each folder for which standing down is not enough."""
    reasons = {entry.folder: f"PostgreSQL has changed {entry.title}" for entry in reversed(changed()) if entry.always}
    parts.record(reasons | parts.recorded())


def keep() -> None:
    """Keep each text that is as it was reviewed."""
    for entry in (entry for folder in parts.folders() for entry in entries(folder)):
        if entry.sum == sum_of(entry) and (source := entry.source()):
            put(REVIEWED / entry.sum, source.encode("latin-1"))


def differences() -> None:
    """Print what has changed since the review."""
    concerned: dict[tuple[str, str], list[Entry]] = {}
    for entry in changed():
        concerned.setdefault((entry.key, entry.sum), []).append(entry)
    for same in concerned.values():
        old, new = read(REVIEWED / same[0].sum), same[0].source()
        text = (b"It is no longer there.\n" if new is None else
                b"The text that was reviewed is not at hand, so read it whole.\n" if old is None else
                diff(old, new.encode("latin-1"), 5))
        names = ", ".join(dict.fromkeys(entry.folder for entry in same))
        sys.stdout.buffer.write(f"=== {same[0].key}, for {names}\n".encode() + text + b"\n")


def state() -> None:
    """Print what is left out and what stands down."""
    for name, reason in sorted(parts.left_out().items()):
        settings = ", ".join(mechanism.setting for mechanism in parts.all_parts()[name].mechanisms)
        print(f"left out: {name}{settings and f' ({settings})'}: {reason}")
    for setting, reason in sorted(standing_down().items()):
        print(f"stands down: {setting}: {reason}")


def hooked() -> dict[str, set[tuple[str, str]]]:
    """The definitions of PostgreSQL's that each part's patches change."""
    found: dict[str, set[tuple[str, str]]] = {name: set() for name in parts.all_parts()}
    before: dict[str, dict[str, str]] = {}
    original: dict[str, dict[str, str]] = {}
    for patch, path, text in applied(parts.patches_left_out()):
        if path.endswith((".c", ".h")):
            if path not in original:
                original[path] = before[path] = definitions((UPSTREAM / path).read_text("latin-1"))
            after = definitions(text.decode("latin-1"))
            found[parts.owner_of(patch)] |= {(path, name) for name in original[path]
                                             if after.get(name) != before[path].get(name)}
            before[path] = after
    return found


def completed(folder: str, hooks: set[tuple[str, str]], reviewed_now: bool) -> str:
    """A list with every hooked definition, and with a sum in every entry."""
    part = parts.all_parts()[folder]
    sums = {entry.key: entry.sum for entry in entries(folder) if not entry.with_helpers}
    text = text_of(folder).partition(HOOKED)[0].rstrip() + "\n"
    listed = {(item.path, item.name) for item in parsed(folder, text) if isinstance(item, Entry)}
    if missing := sorted(hook for hook in hooks if not {hook, (hook[0], "*")} & listed):
        text += f"\n{HOOKED}[{' '.join(mechanism.setting for mechanism in part.mechanisms)}]\n"
        text += "".join(f"{path} {name}\n" for path, name in missing)
    lines = []
    for item in parsed(folder, text):
        if isinstance(item, Entry):
            kept = "" if reviewed_now else item.sum or ("" if item.with_helpers else sums.get(item.key))
            if not kept and sum_of(item) == "gone":
                die(f"{list_of(folder).relative_to(SOURCE)} lists {item.key}, and PostgreSQL has no such definition")
            item = f"{item.key} {kept or sum_of(item)}"
        lines.append(item + "\n")
    return "".join(lines)


def completed_lists(reviewed_now: list[str]) -> dict[str, bytes]:
    """A folder other than core answers for its own patches, and for those that stand alone and that it needs."""
    hooks, every = hooked(), parts.all_parts()
    texts = {}
    for folder in parts.folders():
        mine = [name for name in (folder, *every[folder].needs) if name == folder or not every[name].is_folder]
        found = {hook for name in mine for hook in hooks[name] if folder != "core"}
        if folder in parts.left_out():
            # Its patches may not fit, and then they cannot tell what they change.
            found = {(entry.path, entry.name) for entry in entries(folder)}
        texts[folder] = completed(folder, found, folder in reviewed_now).encode()
    return texts


def record(*words: str) -> None:
    """Record that some mechanisms have been reviewed on this release.  For the others, only fill in what is missing."""
    for folder, text in completed_lists(parts.named(words)).items():
        put(list_of(folder), text)


def verify() -> None:
    if stale := [folder for folder, text in completed_lists([]).items() if text != read(list_of(folder))]:
        die(f'{list_of(stale[0]).relative_to(SOURCE)} lacks a sum or a patched function; run "make format"')
