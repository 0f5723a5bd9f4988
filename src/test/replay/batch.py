"""Wraps executions so that each is rolled back, and finds the reply to each again."""
import re

from . import wire
from .script import Execution, Step, Wrapping

BEGIN, ROLLBACK, CHAIN = map(wire.query, ("BEGIN", "ROLLBACK", "ROLLBACK AND CHAIN"))
SAVEPOINT, UNDO, RELEASE = (wire.query(f"{verb} replay") for verb in ("SAVEPOINT", "ROLLBACK TO", "RELEASE"))

# random() gives every server the same numbers after this.
SEED = wire.query("SET seed = 0.5")


def seeded(request: bytes, text: str) -> bytes:
    """How often random() is called can depend on the plan, so each statement that names it starts afresh."""
    return SEED + request if "random" in text else request


IN_TRANSACTION: Wrapping = (SAVEPOINT, UNDO, RELEASE)
WITH_SAVEPOINT: Wrapping = (BEGIN + SAVEPOINT, UNDO, ROLLBACK)
WITH_TRANSACTIONS: Wrapping = (BEGIN, CHAIN, ROLLBACK)

OPENED = re.compile(rb"(?:C\0\0\0\x0aBEGIN\0Z\0\0\0\x05T)?(?:C\0\0\0\x0eSAVEPOINT\0Z\0\0\0\x05T)?")
UNDONE = re.compile(rb"Z\0\0\0\x05[TE](?:S\0\0\0.[^\0]*\0[^\0]*\0)*C\0\0\0\x0dROLLBACK\0"
                    rb"(?:S\0\0\0.[^\0]*\0[^\0]*\0)*Z\0\0\0\x05T", re.S)


def wrap(executions: list[Execution], wrapping: Wrapping) -> Step:
    opening, undo, closing = wrapping
    request = opening + b"".join(execution.request + undo for execution in executions) + closing
    return Step(request, executions, True, wrapping)


def unwrap(step: Step, reply: bytes) -> list[bytes]:
    """The reply to each execution that has ended."""
    if not step.batch:
        return [reply]
    opened = OPENED.match(reply)
    return UNDONE.split(reply[opened.end() if opened else 0:])[:-1]


def join(parts: list[bytes]) -> bytes:
    """A reply that unwrap() takes apart into these."""
    return b"".join(part + b"Z\0\0\0\x05TC\0\0\0\x0dROLLBACK\0Z\0\0\0\x05T" for part in parts)
