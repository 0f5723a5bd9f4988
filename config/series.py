"""Keeps build/tree and the repository in step.  config/assemble runs it.

git applies the patches, writes them, and merges edits.  build/assembled holds
each file that we last put in the tree.  A file in the tree that differs from
it, or from upstream's if it has none, is an edit that nothing here may lose.
"""

import filecmp
import os
import re
import shutil
import sys
from pathlib import Path

import parts
import review
import this_build
from patching import FIELDS, SOURCE, UPSTREAM, WORK, Patch, applied, die, git, patched, put, read, series, weave_of

TREE, ASSEMBLED = WORK / "tree", WORK / "assembled"
OUR_FOLDERS = ("bench", "contrib", "src")
NAME = re.compile(r"\d{3}-[a-z0-9-]+")
LITTER = re.compile(r"(^|/)(__pycache__|\.mypy_cache|\.cache|\.git|tags|TAGS|compile_commands\.json|\.?#[^/]*)(/|$)"
                    r"|(~|\.sw[a-p]|\.orig|\.rej|\.BAK)$|^src/interfaces/ecpg/preproc/t/.*\.c$")


def files_in(top: Path, folder: str = ".") -> set[str]:
    found = (os.path.relpath(f"{path}/{name}", top) for path, _, names in os.walk(top / folder) for name in names)
    return {name for name in found if not LITTER.search(name)}


def base_of(name: str) -> Path:
    """What the tree's file would hold if nobody had edited it."""
    return ASSEMBLED / name if (ASSEMBLED / name).exists() else UPSTREAM / name


def edited() -> list[str]:
    return sorted(name for name in files_in(TREE)
                  if not base_of(name).exists() or not filecmp.cmp(base_of(name), TREE / name))


def sync() -> None:
    """Bring the tree up to date with the repository: wholly, or not at all."""
    wanted = patched(parts.patches_left_out()) | this_build.files()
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

    left_out = parts.patches_left_out()
    steps = list(applied(left_out))
    weaves = {name: weave_of(name, steps) for name in only or names if name not in ours}
    if partial := [patch.file for patch in map(Patch, sorted(left_out)) if patch.hunks.keys() & weaves]:
        die(f"an edited file is also changed by {partial[0]}, which is left out; edit the patches themselves")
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
    changing = {patch for patch, _, _ in applied(parts.patches_left_out())} | parts.patches_left_out()
    parts.verify()
    for patch in series():
        if not NAME.fullmatch(patch.name):
            die(f"{patch.file} is not named like 120-short-name.patch")
        if patch.name not in changing:
            die(f"{patch.file} changes nothing; remove it")
        if missing := [field for field in FIELDS if not patch.fields.get(field)]:
            die(f'{patch.file} needs a "{missing[0]}:" line in its header')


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
        module, _, command = sys.argv[1].rpartition(".")
        (vars({"parts": parts, "review": review}[module]) if module else globals())[command](*sys.argv[2:])
    except OSError as problem:
        die(str(problem))
