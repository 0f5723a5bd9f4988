"""Finds the definitions in PostgreSQL's C files, and takes sums that ignore comments and spacing.

It goes by PostgreSQL's layout, in which only what lies outside any function starts in the first column.
"""

import bisect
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
    return re.sub(rf"(?s){COMMENT}|{STRING}", lambda found: " " * len(found[0]), text)


def names_in(head: str, tail: str | None, has_body: bool) -> list[str]:
    head = re.sub(r"(?m)^#.*", "", head).split("=")[0]
    if pointer := re.match(r"[^(]*\(\*\s*(\w+)\)", head):
        return [pointer[1]]
    if "(" in head:
        return (re.findall(r"(?m)^(\w+)\(", head)[-1:] or re.findall(r"(\w+)\s*\(", head)[:1]) if has_body else []
    return re.findall(r"(\w+)\s*(?:\[[^;]*)?$", head) + re.findall(r"(\w+)\s*(?:\[[^;]*)?;", tail or "")


def conditions_at(code: str, text: str) -> list[tuple[int, str]]:
    """Each place where the preprocessor's conditions change, and the directives that are in force from there on."""
    stack: list[str] = []
    places = [(0, "")]
    for found in re.finditer(r"(?m)^#[ \t]*(if|el|endif)(?:\\\n|[^\n])*\n", code):
        directive = text[found.start():found.end()]
        stack = stack[:-1] if found[1] == "endif" else [*stack, directive] if found[1] == "if" else \
            [*stack[:-1], "".join(stack[-1:]) + directive]
        places.append((found.end(), "".join(stack)))
    return places


def definitions(text: str) -> dict[str, str]:
    """The text of each function, type, variable and macro, with its conditions.  One with several forms has all."""
    code = blanked(text)
    spans = [(found[1], found.span()) for found in re.finditer(f"(?m){MACRO}", code)]
    for found in DEFINITION.finditer(code):
        if found["head"]:
            has_body = code[found.end("head")] == "{"
            spans += [(name, found.span()) for name in set(names_in(found["head"], found["tail"], has_body))]
    texts: dict[str, str] = {}
    conditions = conditions_at(code, text)
    for name, (start, end) in spans:
        in_force = conditions[bisect.bisect_right(conditions, start, key=lambda place: place[0]) - 1][1]
        texts[name] = texts.get(name, "") + in_force + text[start:end].rstrip("\n") + "\n"
    return texts


@functools.cache
def definitions_in(file: Path) -> dict[str, str]:
    return definitions(file.read_text("latin-1"))


@functools.cache
def helpers_in(file: Path) -> dict[str, set[str]]:
    """For each definition of a C file, the static functions and the macros of that file which it names."""
    code = {name: blanked(text) for name, text in definitions_in(file).items()}
    private = {name for name, text in code.items()
               if re.search(rf"(?m)^static [^;{{=]*^{name}\(|^#[ \t]*define[ \t]+{name}\b", text)}
    return {name: set(re.findall(r"\w+", text)) & private for name, text in code.items()}


def with_helpers(file: Path, name: str) -> list[str]:
    found = {name}
    while more := {helper for user in found for helper in helpers_in(file)[user]} - found:
        found |= more
    return [name, *sorted(found - {name})]


def source_of(top: Path, path: str, name: str, helpers: bool) -> str | None:
    """The text of a definition, or with the name "*" that of a file or of a folder's code.  None if there is none."""
    place = top / path
    if name == "*" and place.is_dir():
        return "".join(f"\n/* {file.relative_to(top)} */\n{file.read_text('latin-1')}"
                       for file in sorted(place.rglob("*.[chyl]")))
    if not place.is_file():
        return None
    if name == "*":
        return place.read_text("latin-1")
    if name not in (texts := definitions_in(place)):
        return None
    return "\n".join(texts[one] for one in (with_helpers(place, name) if helpers else [name]))
