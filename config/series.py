"""Keeps build/tree and the repository in step.  config/assemble runs it.

git applies the patches, writes them, and merges edits.  build/assembled holds
each file that we last put in the tree.  A file in the tree that differs from
it, or from upstream's if it has none, is an edit that nothing here may lose.
"""

import filecmp
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

SOURCE, WORK = Path(__file__).resolve().parents[1], Path("build")
UPSTREAM, TREE, ASSEMBLED = WORK / "upstream", WORK / "tree", WORK / "assembled"
OUR_FOLDERS = ("bench", "contrib", "src")
FIELDS = ("Subject", "Why", "Upstream")
NAME = re.compile(r"\d{3}-[a-z0-9-]+")
LITTER = re.compile(r"(^|/)(__pycache__|\.mypy_cache|\.cache|\.git|tags|TAGS|compile_commands\.json|\.?#[^/]*)(/|$)"
                    r"|(~|\.sw[a-p]|\.orig|\.rej|\.BAK)$|^src/interfaces/ecpg/preproc/t/.*\.c$")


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


def misfits(text: bytes, hunks: bytes) -> list[str]:
    """The hunks that do not fit in exactly one place.  git would take the nearest of several."""
    found, text = [], b"\n" + text
    for start, hunk in re.findall(rb"(?ms)^@@ -(\d+)[^\n]*\n(.*?)(?=^@@ |\Z)", re.sub(rb"\n\\ .*", b"", hunks)):
        old = b"\n" + b"".join(line[1:] or line for line in lines_of(hunk) if line[:1] != b"+")
        old = old if text.endswith(b"\n") else old[:-1]
        if old not in text or text.find(old) != text.rfind(old):
            found.append(f"the hunk at line {int(start)} {'fits in several places' if old in text else 'does not fit'}")
    return found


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


def files_in(top: Path, folder: str = ".") -> set[str]:
    found = (os.path.relpath(f"{path}/{name}", top) for path, _, names in os.walk(top / folder) for name in names)
    return {name for name in found if not LITTER.search(name)}


class Patch:
    def __init__(self, name: str) -> None:
        self.name, self.file = name, f"patches/{name}.patch"
        self.text = read(SOURCE / self.file) or "".join(f"{field}:\n" for field in FIELDS).encode() + b"\n"
        self.header, *parts = re.split(rb"(?m)^(?:diff .*\n)?(?:index .*\n)?--- a/.*\n\+\+\+ b/(\S+).*\n", self.text)
        self.hunks = {file.decode(): hunks for file, hunks in zip(parts[::2], parts[1::2])}
        self.fields = dict(re.findall(r"(?m)^(\w+): *(.*)", self.header.decode().replace("\n ", " ")))

    def apply(self, texts: dict[str, bytes], release: Path) -> list[str]:
        """Apply what fits to texts, which start as the release's files, and describe what does not."""
        if gone := [name for name in self.hunks if ".." in Path(name).parts or not (release / name).is_file()]:
            return [f"{name} is not a file of PostgreSQL's" for name in gone]
        files = {name: texts[name] if name in texts else (release / name).read_bytes() for name in self.hunks}
        faults = [f"{name}: {fault}" for name in files for fault in misfits(files[name], self.hunks[name])]
        files[self.file] = self.text
        status, report = git(["apply", "--reject", "--whitespace=nowarn", self.file], files) if self.hunks else (0, b"")
        texts.update({name: files[name] for name in self.hunks})
        return faults or ([report.decode(errors="replace")] if status else [])


def series() -> list[Patch]:
    return [Patch(path.stem) for path in sorted(SOURCE.glob("patches/*.patch"))]


def applied() -> Iterator[tuple[str, str, bytes]]:
    """Yield each patch, each file that it changes, and the file's text after it."""
    texts: dict[str, bytes] = {}
    for patch in series():
        if faults := patch.apply(texts, UPSTREAM):
            die("\n    ".join([f"{patch.file} does not apply without fuzz:", *faults]))
        yield from ((patch.name, name, texts[name]) for name in patch.hunks)


def base_of(name: str) -> Path:
    """What the tree's file would hold if nobody had edited it."""
    return ASSEMBLED / name if (ASSEMBLED / name).exists() else UPSTREAM / name


def edited() -> list[str]:
    return sorted(name for name in files_in(TREE)
                  if not base_of(name).exists() or not filecmp.cmp(base_of(name), TREE / name))


def sync() -> None:
    """Bring the tree up to date with the repository: wholly, or not at all."""
    wanted = {name: text for _, name, text in applied()}
    for name in (name for folder in OUR_FOLDERS for name in files_in(SOURCE, folder)):
        if (UPSTREAM / name).exists():
            die(f"{name} would replace a file of PostgreSQL's; change that with a patch")
        wanted[name] = (SOURCE / name).read_bytes()
    if not TREE.exists():
        for folder in (WORK / "tree.new", ASSEMBLED):
            shutil.rmtree(folder, ignore_errors=True)
        ASSEMBLED.mkdir()
        os.rename(shutil.copytree(UPSTREAM, WORK / "tree.new", symlinks=True), TREE)

    texts = {}
    for name in sorted(wanted.keys() | files_in(ASSEMBLED)):
        base, now = read(base_of(name)), read(TREE / name)
        texts[name] = new = wanted.get(name, read(UPSTREAM / name))
        if now is not None and now not in (base, new):
            three = {"tree": now, "base": base or b"", "new": new or b""}
            if new != base and (new is None or git(["merge-file", *three], three)[0]):
                die(f"{name} was changed both in build/tree and in the repository, and the changes overlap; "
                    "move the tree's copy aside, run make, and put your edit back")
            texts[name] = three["tree"]
    for name, text in texts.items():
        like = UPSTREAM / name if (UPSTREAM / name).exists() else SOURCE / name
        put(TREE / name, text, like)
        put(ASSEMBLED / name, wanted.get(name), like)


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


def write(given: str = "", *only: str) -> None:
    """Put the tree's edits into the repository.  Those that belong to no patch yet go to the given one."""
    sync()
    default = Path(given).name.removesuffix(".patch")
    numbered = [patch.name for patch in series() if patch.name[:3] == default]
    default = numbered[0] if len(numbered) == 1 else default
    if given and not NAME.fullmatch(default):
        die(f'"{given}" is neither a patch nor a name for one, like 120-short-name')
    names = edited()
    if unknown := set(only) - set(names):
        die("build/tree has no edit in " + ", ".join(sorted(unknown)))
    ours = [name for name in only or names if not (UPSTREAM / name).exists()]
    if stray := [name for name in ours if Path(name).parts[0] not in OUR_FOLDERS]:
        die(f"new files belong under {', '.join(OUR_FOLDERS)}; move or remove {', '.join(stray)}")

    weaves = {name: Weave(name, (UPSTREAM / name).read_bytes()) for name in only or names if name not in ours}
    for owner, name, text in applied():
        if name in weaves:
            weaves[name].absorb(text, owner, forced=True)
    for name, weave in weaves.items():
        weave.absorb((TREE / name).read_bytes(), default)
    for patch in map(Patch, sorted({owner for weave in weaves.values() for owner in weave.patches()})):
        text = patch.header + b"".join(
            weaves[name].section(patch.name) if name in weaves else
            f"--- a/{name}\n+++ b/{name}\n".encode() + patch.hunks[name] for name in sorted({*patch.hunks, *weaves}))
        # A patch whose lines merely moved stays as it is, so that edits to different patches merge.
        if re.sub(rb"(?m)^@@ .* @@", b"", text) != re.sub(rb"(?m)^@@ .* @@", b"", patch.text):
            put(SOURCE / patch.file, text)
            print(f"wrote {patch.file}")
    for name in ours:
        put(SOURCE / name, (TREE / name).read_bytes(), TREE / name)
        print(f"wrote {name}")
    sync()


def unsaved() -> None:
    if names := edited():
        die("these edits in build/tree are not in the repository: " + ", ".join(names))


def verify() -> None:
    """Check that the series applies, and that each patch explains itself."""
    changing = {patch for patch, _, _ in applied()}
    for patch in series():
        if not NAME.fullmatch(patch.name):
            die(f"{patch.file} is not named like 120-short-name.patch")
        if patch.name not in changing:
            die(f"{patch.file} changes nothing; remove it")
        if missing := [field for field in FIELDS if not patch.fields.get(field)]:
            die(f'{patch.file} needs a "{missing[0]}:" line in its header')


def port(release: str) -> None:
    """Try the series on another release, and report on each patch.  Exit with 3 if any needs a hand."""
    texts: dict[str, bytes] = {}
    status = 0
    for patch in series():
        notes = patch.apply(texts, Path(release))
        status = 3 if notes else status
        print(f"{patch.file}: {'NEEDS A HAND' if notes else 'applies'}")
        for name in patch.hunks:
            changes = diff(read(UPSTREAM / name) or b"", read(Path(release, name)) or b"", 0)
            if places := len(re.findall(rb"(?m)^@@ ", changes)):
                notes.append(f"review {name}, which upstream changed in {places} place{'s' * (places > 1)}")
        print("".join(f"    {note}\n" for note in notes), end="")
    sys.exit(status)


def summary() -> None:
    """Print the manual's page of changes."""
    def count(mark: bytes, *patches: Patch) -> int:
        return sum(hunks.count(b"\n" + mark) for patch in patches for hunks in patch.hunks.values())

    patches = series()
    page = f"""# Changes to PostgreSQL

<!-- "make format" writes this page from the headers in patches/. -->

These {len(patches)} patches add {count(b'+', *patches)} lines to {len({n for p in patches for n in p.hunks})} \
of PostgreSQL's files, and remove {count(b'-', *patches)}. None changes a test.
The logic that they call is in new files, under `src/backend/abreast`. A patch can go when PostgreSQL takes its change.

| Patch | Lines | Files | Change and reason | Could upstream take it? |
|---|---|---|---|---|
"""
    for patch in patches:
        files = ", ".join(dict.fromkeys(f"`{Path(name).name}`" for name in patch.hunks))
        page += (f"| [{patch.name[:3]}](../../{patch.file}) | +{count(b'+', patch)} −{count(b'-', patch)} | {files} "
                 f"| **{patch.fields['Subject']}.** {patch.fields['Why']} | {patch.fields['Upstream']} |\n")
    sys.stdout.buffer.write(page.encode())


if __name__ == "__main__":
    try:
        globals()[sys.argv[1]](*sys.argv[2:])
    except OSError as problem:
        die(str(problem))
