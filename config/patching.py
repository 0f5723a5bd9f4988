"""Reads and applies the patches, and tells which of them added or removed each line of a file."""

import itertools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

SOURCE, WORK = Path(__file__).resolve().parents[1], Path("build")
UPSTREAM = WORK / "upstream"
FIELDS = ("Subject", "Why", "Upstream")


def die(message: str) -> NoReturn:
    sys.exit(f"abreast: error: {message}")


def git(arguments: list[str], files: dict[str, bytes]) -> tuple[int, bytes]:
    """Run git on copies of files, away from any repository or configuration.  They take its changes."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            put(Path(folder, name), text)
        done = subprocess.run(["git", *arguments], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                              env={"PATH": os.environ["PATH"], "GIT_DIR": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"})
        files.update({name: Path(folder, name).read_bytes() for name in files})
    if done.returncode > 127:
        die(f"git failed on {', '.join(files)}: {done.stdout.decode(errors='replace').strip()}")
    return done.returncode, done.stdout


def diff(old: bytes, new: bytes, context: int) -> bytes:
    """The hunks alone.  Each is headed by the function or struct that it is in."""
    heading = r"diff.default.xfuncname=^([A-Za-z_][A-Za-z0-9_]*\(.*|(typedef )?struct [A-Za-z0-9_]+)$"
    arguments = ["-c", heading, "diff", "--no-index", "--text", "--minimal", f"-U{context}", "old", "new"]
    return re.sub(rb"(?ms)\A.*?(?=^@@ )", b"", git(arguments, {"old": old, "new": new})[1], count=1)


def lines_of(text: bytes) -> list[bytes]:
    return re.findall(rb"[^\n]*\n|[^\n]+", text)


def hunks_of(hunks: bytes) -> Iterator[tuple[int, list[bytes]]]:
    """Each hunk's first line number, and its lines."""
    for start, hunk in re.findall(rb"(?ms)^@@ -(\d+)[^\n]*\n(.*?)(?=^@@ |\Z)", re.sub(rb"\n\\ .*", b"", hunks)):
        yield int(start), lines_of(hunk)


def sought(hunk: list[bytes]) -> bytes:
    """The lines that a hunk looks for."""
    return b"\n" + b"".join(line[1:] or line for line in hunk if line[:1] != b"+")


def misfit(text: bytes, hunk: list[bytes]) -> str | None:
    """Why a hunk does not fit in exactly one place.  git would take the nearest of several."""
    text = b"\n" + text
    old = sought(hunk) if text.endswith(b"\n") else sought(hunk)[:-1]
    if old not in text:
        return "does not fit"
    return "fits in several places" if text.find(old) != text.rfind(old) else None


def misfits(text: bytes, hunks: bytes) -> bool:
    return any(misfit(text, hunk) for _, hunk in hunks_of(hunks))


def fitted(name: str, text: bytes, hunk: list[bytes]) -> bytes | None:
    """Have git apply a hunk where it alone fits.  Part of its context will do if its place cannot change any code."""
    changes = [i for i, line in enumerate(hunk) if line[:1] in b"+-"]
    loose = not name.endswith((".c", ".h")) or all(hunk[i].startswith(b"+#include ") for i in changes)
    cuts = itertools.product(range(changes[0] + 1), range(changes[-1] + 1, len(hunk) + 1)) if changes and loose else []
    for part in [hunk, *sorted((hunk[start:end] for start, end in cuts), key=len, reverse=True)]:
        if (old := sought(part)).strip() and old in b"\n" + text and not misfit(text, part):
            files = {"file": text, "hunk": b"--- a/file\n+++ b/file\n@@ -1 +1 @@\n" + b"".join(part)}
            failed, _ = git(["apply", "--whitespace=nowarn", "--recount", "--unidiff-zero", "hunk"], files)
            return None if failed else files["file"]
    return None


def read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def put(path: Path, text: bytes | None, like: Path | None = None) -> None:
    """Make path hold text, or not exist.  make rebuilds by time, so it is left alone if it already does."""
    if text is None:
        return path.unlink(missing_ok=True)
    if read(path) != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        Path(f"{path}~").write_bytes(text)
        os.replace(f"{path}~", path)
    path.chmod(0o755 if like and like.exists() and like.stat().st_mode & 0o100 else 0o644)


class Patch:
    def __init__(self, name: str) -> None:
        self.name, self.file = name, f"patches/{name}.patch"
        self.text = read(SOURCE / self.file) or "".join(f"{field}:\n" for field in FIELDS).encode() + b"\n"
        self.header, *parts = re.split(rb"(?m)^(?:diff .*\n)?(?:index .*\n)?--- a/.*\n\+\+\+ b/(\S+).*\n", self.text)
        self.hunks = {file.decode(): hunks for file, hunks in zip(parts[::2], parts[1::2])}
        self.fields = dict(re.findall(r"(?m)^([\w-]+): *(.*)", self.header.decode().replace("\n ", " ")))

    def apply(self, texts: dict[str, bytes]) -> list[str]:
        """Apply what fits to texts, which start as PostgreSQL's files, and describe what does not."""
        if gone := [name for name in self.hunks if ".." in Path(name).parts or not (UPSTREAM / name).is_file()]:
            return [f"{name} is not a file of PostgreSQL's" for name in gone]
        for name in self.hunks.keys() - texts.keys():
            texts[name] = (UPSTREAM / name).read_bytes()
        if self.hunks and not any(misfits(texts[name], hunks) for name, hunks in self.hunks.items()):
            files = {name: texts[name] for name in self.hunks} | {self.file: self.text}
            if git(["apply", "--whitespace=nowarn", self.file], files)[0] == 0:
                texts.update({name: files[name] for name in self.hunks})
                return []

        faults = []
        for name, hunks in self.hunks.items():
            for start, hunk in hunks_of(hunks):
                if text := fitted(name, texts[name], hunk):
                    texts[name] = text
                else:
                    faults.append(f"{name}: the hunk at line {start} {misfit(texts[name], hunk) or 'does not fit'}")
        return faults


def series() -> list[Patch]:
    return [Patch(path.stem) for path in sorted(SOURCE.glob("patches/*.patch"))]


def applied(left_out: Collection[str] = ()) -> Iterator[tuple[str, str, bytes]]:
    """Yield each patch, each file that it changes, and the file's text after it.

    What fits of a patch that is left out is applied too, since the lines that it adds are context for later patches.
    """
    texts: dict[str, bytes] = {}
    for patch in series():
        if (faults := patch.apply(texts)) and patch.name not in left_out:
            die("\n    ".join([f"{patch.file} does not apply without fuzz:", *faults]))
        yield from ((patch.name, name, texts[name]) for name in patch.hunks if name in texts)


@dataclass(eq=False)
class Line:
    text: bytes
    added_by: str = ""
    removed_by: str = "~"  # sorts after every patch


class Weave:
    """Every line that a file has at any point of the series, with the patches that add and remove it.

    An edit can then go into any patch.  A rebase would stop wherever a later patch has a line next to it.
    """

    def __init__(self, name: str, upstream: bytes) -> None:
        self.name, self.lines = name, [Line(text) for text in lines_of(upstream)]

    def patches(self) -> set[str]:
        return {patch for line in self.lines for patch in (line.added_by, line.removed_by)} - {"", "~"}

    def before(self, patch: str) -> bytes:
        return b"".join(line.text for line in self.lines if line.added_by < patch <= line.removed_by)

    def without(self, patches: Collection[str]) -> list[Line]:
        """The finished file, had some patches not been in the series."""
        return [line for line in self.lines
                if line.added_by not in patches and (line.removed_by == "~" or line.removed_by in patches)]

    def absorb(self, text: bytes, default: str, forced: bool = False) -> None:
        """Share out among the patches the edits that make the finished file read as text."""
        live, new = [line for line in self.lines if line.removed_by == "~"], lines_of(text)
        for span in re.findall(rb"(?m)^@@ -(\d+),?(\d*) \+(\d+),?(\d*)", diff(self.before("~"), text, 0)):
            start, gone, first, come = (int(number or 1) for number in span)
            start, end = start - (gone > 0), start - (gone > 0) + gone
            patch = max((line.added_by for line in live[start:end] if not forced), default="") or default
            if not patch:
                near = {line.added_by for line in live[max(start - 1, 0):end + 1]} - {""} or self.patches()
                if len(near) != 1:
                    die(f"cannot tell which patch the edit near line {start + 1} of {self.name} belongs to; "
                        "name it with: make patches PATCH=NNN-name")
                patch = near.pop()
            for line in live[start:end]:
                line.removed_by = patch
            at = self.lines.index(live[end - 1]) + 1 if end else 0
            self.lines[at:at] = [Line(added, patch) for added in new[first - 1:first - 1 + come]]

    def section(self, patch: str) -> bytes:
        """This file's part of a patch, with enough context for each hunk to fit in one place only."""
        old, new = self.before(patch), self.before(patch + "\0")
        hunks = next(hunks for context in itertools.count(2) if not misfits(old, hunks := diff(old, new, context)))
        return hunks and f"--- a/{self.name}\n+++ b/{self.name}\n".encode() + hunks


def weave_of(name: str, steps: Collection[tuple[str, str, bytes]]) -> Weave:
    """A file's weave, from what applied() has yielded."""
    weave = Weave(name, (UPSTREAM / name).read_bytes())
    for patch, changed, text in steps:
        if changed == name:
            weave.absorb(text, patch, forced=True)
    return weave


def patched(left_out: Collection[str]) -> dict[str, bytes]:
    """The text of each file that the patches change."""
    steps = list(applied(left_out))
    texts = {name: text for _, name, text in steps}
    for name in {name for patch, name, _ in steps if patch in left_out}:
        texts[name] = b"".join(line.text for line in weave_of(name, steps).without(left_out))
    return texts
