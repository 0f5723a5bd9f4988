"""Describes a failure."""
import re
from collections import Counter

from . import wire
from .compare import Answer
from .follow import Crash
from .judge import Difference
from .script import Script

KINDS = {b"T": "columns", b"D": "row", b"d": "row", b"C": "tag", b"E": "error", b"N": "notice", b"Z": "status"}


def shorten(text: str, most: int = 1500) -> str:
    return text if len(text) <= most else f"{text[:most]}... ({len(text)} characters)"


def abridge(text: str) -> str:
    """Writes a long run of one string as that string and a count."""
    return shorten(re.sub(r"(.{1,12}?)\1{24,}", lambda run: f"<{run[1]!r} * {len(run[0]) // len(run[1])}>", text))


def as_psql(request: bytes) -> str:
    """A request as psql's input."""
    lines = []
    for kind, body in wire.messages(request):
        if kind == b"Q":
            lines.append(wire.decode(body[:-1]).rstrip(";") + ";")
        elif kind == b"P":
            name, text, rest = body.split(b"\0", 2)
            types = [int.from_bytes(rest[i:i + 4], "big") for i in range(2, len(rest), 4)]
            lines.append(wire.decode(text) + (f" /* types {types} */" if any(types) else "")
                         + (f" \\parse {name.decode()}\n" if name else " "))
        elif kind == b"B":
            _, name, rest = body.split(b"\0", 2)
            binary = rest.endswith(b"\0\1\0\1")
            values = ["NULL" if value is None else "'" + wire.decode(value).replace("'", "''") + "'"
                      for value in wire.columns(rest[2:-4 if binary else -2])]
            lines.append(" ".join([f"\\bind_named {name.decode()}" if name else "\\bind", *values, "\\g"])
                         + (" -- with binary results" if binary else ""))
    return "".join(lines)


def transcript(scripts: list[Script]) -> str:
    """All that a test sent."""
    lines = []
    for number, script in enumerate(scripts):
        lines.append(f"-- session {number}: " + " ".join(wire.decode(script.greeting[8:]).split("\0")))
        for position, step in enumerate(script.steps):
            lines.append(f"-- step {number}.{position}" + (", each rolled back" if step.batch else ""))
            lines += [as_psql(execution.request) for execution in step.executions]
    return "\n".join(lines) + "\n"


def place(scripts: list[Script], failure: Crash | Difference) -> str:
    step = scripts[failure.script].steps[failure.step]
    lines = [f"at step {failure.script}.{failure.step}, execution {failure.execution + 1}:"]
    for execution in step.executions[failure.execution:failure.execution + 1]:
        lines.append(abridge(as_psql(execution.request)))
        if step.batch:
            lines.append(f"which was made from: {shorten(execution.text)}")
    return "\n".join(lines)


def lines_of(answer: Answer) -> list[str]:
    return [abridge(f"{KINDS.get(kind, kind.decode())} "
                    f"{wire.columns(content) if kind == b'D' and isinstance(content, bytes) else content!r}")
            for kind, content in answer]


def describe(scripts: list[Script], failure: Crash | Difference) -> str:
    if isinstance(failure, Crash):
        return f"a crash {place(scripts, failure)}\n{shorten(failure.report, 6000)}"
    expected, found = lines_of(failure.expected), lines_of(failure.found)
    lines = [f"a difference {place(scripts, failure)}"]
    if sorted(expected) == sorted(found):
        first = next((i for i, pair in enumerate(zip(expected, found)) if pair[0] != pair[1]), 0)
        lines += ["only the order differs", f"stock:   {expected[first]}", f"Abreast: {found[first]}"]
    for name, own, other in (("stock:  ", expected, found), ("Abreast:", found, expected)):
        extra = list((Counter(own) - Counter(other)).elements())
        lines += [f"{name} {line}" for line in extra[:4]] + [f"{name} and {len(extra) - 4} more"] * (len(extra) > 4)
    return "\n".join(lines)
