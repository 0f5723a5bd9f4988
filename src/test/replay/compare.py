"""Decides whether two replies say the same, and finds those of Abreast that stock does not give."""
import struct
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from . import batch, wire
from .rules import Rules
from .script import Replies, Script
from .statement import Statement

FIRST_USER_OID = 16384
Answer = list[tuple[bytes, object]]


def description(body: bytes) -> list[tuple[object, ...]]:
    """The columns of a result.  Of an oid that is not built in, it says only that."""
    columns: list[tuple[object, ...]] = []
    start = 2
    while start < len(body):
        end = body.index(b"\0", start)
        table, column, kind, size, modifier, binary = struct.unpack_from("!IhIhih", body, end + 1)
        columns.append((wire.decode(body[start:end]), min(table, FIRST_USER_OID), column, min(kind, FIRST_USER_OID),
                        size, modifier, binary))
        start = end + 19
    return columns


def answer(reply: bytes, ordered: bool) -> Answer:
    """What must be the same in a reply."""
    others: Answer = []
    rows = []
    for kind, body in wire.messages(reply):
        if kind in b"Dd":
            rows.append((kind, body))
        elif kind in b"EN":
            # The place in the server's source is left out, and so is how deep the stack was when it ran out.
            fields = {name: value for name, value in wire.fields(body).items() if name not in "FLRV"}
            others.append((kind, {"C": "54001"} if fields.get("C") == "54001" else fields))
        elif kind == b"T":
            others.append((kind, description(body)))
        elif kind == b"A":
            others.append((kind, body[4:]))  # a notification, without the sender's pid
        else:
            others.append((kind, body))
    if not ordered and any(kind == b"E" for kind, _ in others):
        return others  # which rows come before an error depends on their order
    return [*others, *(rows if ordered else sorted(rows))]


class Difference(NamedTuple):
    script: int
    step: int
    execution: int
    expected: Answer
    found: Answer


def differences(scripts: list[Script], first: Replies, second: Replies, abreast: Replies, rules: Rules,
                counts: Counter[str]) -> Iterator[Difference]:
    """The first difference in each step.  It counts only where both runs of stock agree."""
    for number, script in enumerate(scripts):
        for position, step in enumerate(script.steps):
            one, two, ours = (replies[number][position] for replies in (first, second, abreast))
            if one is None or two is None or ours is None:
                counts["after a lost session"] += len(step.executions)
                continue
            if ours == two:
                counts["same"] += len(step.executions)
                continue
            parts = [(batch.unwrap(step, reply) + [b""] * len(step.executions)) for reply in (one, two, ours)]
            found = []
            for i, (execution, one, two, ours) in enumerate(zip(step.executions, *parts)):
                if ours == two or answer(ours, True) == answer(two, True):
                    counts["same"] += 1
                    continue
                ordered = Statement(execution.text).is_ordered
                answers = [answer(part, ordered) for part in (one, two, ours)]
                if answers[2] in answers[:2]:
                    counts["same"] += 1
                elif answers[0] != answers[1]:
                    counts["stock does not repeat them"] += 1
                elif not rules.may_compare(execution.text):
                    counts["they show the server's state"] += 1
                else:
                    counts["different"] += 1
                    found.append(Difference(number, position, i, answers[1], answers[2]))
            yield from found[:1]
