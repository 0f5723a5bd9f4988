"""Sends a finished script to a server."""
from collections.abc import Callable, Collection
from typing import NamedTuple

from . import batch, wire
from .script import Replies, Script
from .server import Server

PATIENCE = 180  # seconds for one step
MOST_CRASHES = 4  # in one test, after which its statements are no longer repeated

# Is given the session, the numbers of a script and of a step, and the reply to that step.
Visitor = Callable[[wire.Connection, int, int, bytes], None]


class Crash(NamedTuple):
    script: int
    step: int
    execution: int
    report: str


class Played(NamedTuple):
    replies: Replies
    crashes: list[Crash]


def follow(server: Server, scripts: list[Script], stops: Collection[tuple[int, int]] = (),
           visit: Visitor | None = None) -> Played:
    """Calls visit after each of the steps in stops.

    After a crash the test goes on in a new session, but its replies mean nothing and are not kept.
    """
    played = Played([], [])
    for number, script in enumerate(scripts):
        replies: list[bytes | None] = []
        connection = None
        while len(replies) < len(script.steps):
            start, intact = len(replies), not played.crashes
            stop = min((step for own, step in stops if own == number and step >= start), default=len(script.steps))
            steps = script.steps[start:stop + 1]
            requests = [b"" if step.batch and len(played.crashes) >= MOST_CRASHES else step.request for step in steps]
            try:
                connection = connection or wire.Connection(server.folder, script.greeting)
            except wire.Refused as refusal:
                if intact:
                    played.crashes.append(Crash(number, start, 0, f"{refusal}\n{server.crash_report()}"))
                server.connect().close()
                replies += [None] * (len(script.steps) - start)
                break
            try:
                received = connection.exchange(requests, PATIENCE, nap=0.002)
            except wire.Lost as lost:
                replies += (reply if intact else None for reply in lost.replies)
                step = steps[len(lost.replies)]
                execution = len(batch.unwrap(step, lost.part)) if step.batch else 0
                played.crashes.append(Crash(number, len(replies), execution, server.recover(connection, lost)))
                replies.append(None)
                connection = None
                continue
            replies += (reply if intact else None for reply in received)
            if visit and intact and (number, stop) in stops:
                visit(connection, number, stop, received[-1])
        if connection:
            connection.close()
        played.replies.append(replies)
    if report := server.crash_report():
        played.crashes.append(Crash(len(scripts) - 1, len(scripts[-1].steps) - 1, 0, f"at some point:\n{report}"))
        server.connect().close()
    return played
