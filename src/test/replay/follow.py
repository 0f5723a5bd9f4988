"""Sends a finished script to a server."""
from typing import NamedTuple

from . import batch, wire
from .script import Replies, Script
from .server import Server

PATIENCE = 180  # seconds for one step
MOST_CRASHES = 4  # in one test, after which its statements are no longer repeated


class Crash(NamedTuple):
    script: int
    step: int
    execution: int
    report: str


class Played(NamedTuple):
    replies: Replies
    crashes: list[Crash]


def follow(server: Server, scripts: list[Script]) -> Played:
    """After a crash the script goes on in a new session, but its replies mean nothing and are not kept."""
    played = Played([], [])
    for number, script in enumerate(scripts):
        replies: list[bytes | None] = []
        while len(replies) < len(script.steps):
            steps = script.steps[len(replies):]
            requests = [b"" if step.batch and len(played.crashes) >= MOST_CRASHES else step.request for step in steps]
            intact = not played.crashes
            try:
                connection = wire.Connection(server.folder, script.greeting)
            except wire.Refused as refusal:
                if intact:
                    played.crashes.append(Crash(number, 0, 0, f"{refusal}\n{server.crash_report()}"))
                server.connect().close()
                replies += [None] * len(steps)
                break
            try:
                received = connection.exchange(requests, PATIENCE, nap=0.002)
                connection.close()
                replies += received if intact else [None] * len(received)
            except wire.Lost as lost:
                replies += lost.replies if intact else [None] * len(lost.replies)
                step = steps[len(lost.replies)]
                execution = len(batch.unwrap(step, lost.part)) if step.batch else 0
                played.crashes.append(Crash(number, len(replies), execution, server.recover(connection, lost)))
                replies.append(None)
        played.replies.append(replies)
    if report := server.crash_report():
        played.crashes.append(Crash(len(scripts) - 1, len(scripts[-1].steps) - 1, 0, f"at some point:\n{report}"))
        server.connect().close()
    return played
