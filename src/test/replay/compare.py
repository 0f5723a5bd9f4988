"""Decides whether two replies say the same."""
import re
import struct

from . import wire

FIRST_USER_OID = 16384
TEMPORARY = re.compile(rb"(?<=_temp_)\d+")  # the name of a temporary schema has the number of its backend
IN_WORKER = re.compile(rb"(?:\0W|\n)parallel worker(?=[\0\n])")  # which process meets an error first is chance
TIME_TAKEN = re.compile(rb"CPU: user: [\d.]+ s, system: [\d.]+ s, elapsed: [\d.]+ s")
EXISTING_KEY = re.compile(rb"(?<= conflicts with existing key )[^\0]*")  # an index orders those at random
NEGATIVE_NAN, NAN = b"\0\0\0\x08\xff\xf8" + bytes(6), b"\0\0\0\x08\x7f\xf8" + bytes(6)  # binary float8 columns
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
        if b"_temp_" in body and kind == b"D":
            values = [value and TEMPORARY.sub(b"0", value) for value in wire.columns(body)]
            body = body[:2] + wire.counted(values)
        elif kind in b"EN":
            body = TIME_TAKEN.sub(b"", IN_WORKER.sub(b"", TEMPORARY.sub(b"0", body)))
            body = EXISTING_KEY.sub(b"", body)
        if kind == b"D":
            body = body.replace(NEGATIVE_NAN, NAN)  # the compiler's options decide the sign of a NaN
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
    if any(kind == b"E" for kind, _ in others):
        # An error comes at Bind if the planner meets it, and otherwise after the description of the columns.
        others = [(kind, content) for kind, content in others if kind not in b"2Tn"]
        if not ordered:
            return others  # which rows come before it depends on their order
    return [*others, *(rows if ordered else sorted(rows))]
