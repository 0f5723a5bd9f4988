"""Finds the definitions in PostgreSQL's C files, and takes sums that ignore comments and spacing.

It goes by PostgreSQL's layout, in which only what lies outside any function starts in the first column.
"""

import functools
import hashlib
import re
from pathlib import Path

STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
COMMENT = r"/\*.*?\*/|//[^\n]*"
MACRO = r"^#[ \t]*define[ \t]+(\w+)(?:\\\n|[^\n])*\n"
TOKEN = re.compile(rf"(?s){COMMENT}|({STRING}|\w+|->|\+\+|--|&&|\|\||[^\s\\]|\\(?!\n))")

# It ends with a closing brace in the first column, or else with the first semicolon before any such brace opens.
DEFINITION = re.compile(r"(?ms)^#(?:\\\n|[^\n])*\n|"
                        r"^(?P<head>[A-Za-z_][^;{]*)(?:;|\{(?:[^\n]*\};|.*?^\}(?P<tail>[^\n]*)))")


def digest(text: str) -> str:
    return hashlib.sha256(" ".join(filter(None, TOKEN.findall(text))).encode()).hexdigest()[:12]


def blanked(text: str) -> str:
    """The text with spaces for its comments and for what its strings hold, so that every position stays."""
    return re.sub(rf"(?s){COMMENT}|{STRING}", lambda found: re.sub(r"[^\n]", " ", found[0]), text)


def names_in(head: str, tail: str | None, has_body: bool) -> list[str]:
    head = re.sub(r"(?m)^#.*", "", head).split("=")[0]
    if pointer := re.match(r"[^(]*\(\*\s*(\w+)\)", head):
        return [pointer[1]]
    if "(" in head:
        return (re.findall(r"(?m)^(\w+)\(", head)[-1:] or re.findall(r"(\w+)\s*\(", head)[:1]) if has_body else []
    return re.findall(r"(\w+)\s*(?:\[[^;]*)?$", head) + re.findall(r"(\w+)\s*(?:\[[^;]*)?;", tail or "")


def definitions(text: str) -> dict[str, str]:
    """The text of each function, type, variable and macro.  One with several forms has them all."""
    code = blanked(text)
    spans = [(found[1], found.span()) for found in re.finditer(f"(?m){MACRO}", code)]
    for found in DEFINITION.finditer(code):
        if found["head"]:
            has_body = code[found.end("head")] == "{"
            spans += [(name, found.span()) for name in set(names_in(found["head"], found["tail"], has_body))]
    texts: dict[str, str] = {}
    for name, (start, end) in spans:
        texts[name] = texts.get(name, "") + text[start:end].rstrip("\n") + "\n"
    return texts


@functools.cache
def definitions_in(file: Path) -> dict[str, str]:
    return definitions(file.read_text("latin-1"))


def source_of(top: Path, path: str, name: str) -> str | None:
    """The text of a definition, or with the name "*" that of a file or of a folder's code.  None if there is none."""
    place = top / path
    if name == "*" and place.is_dir():
        return "".join(f"\n/* {file.relative_to(top)} */\n{file.read_text('latin-1')}"
                       for file in sorted(place.rglob("*.[chyl]")))
    if not place.is_file():
        return None
    return place.read_text("latin-1") if name == "*" else definitions_in(place).get(name)
