"""What is recorded, and what is then sent."""
from dataclasses import dataclass, field
from typing import NamedTuple

from . import wire


@dataclass
class Recorded:
    """One request of a client: a simple query with its COPY data, a function call, or messages up to a Sync."""
    request: bytes
    text: str
    seconds: float = 0  # of the backend's processor time
    error: str = ""  # the SQLSTATE


@dataclass
class Session:
    greeting: bytes
    statements: list[Recorded] = field(default_factory=list)


@dataclass
class Test:
    name: str
    sessions: list[Session]
    shared: bool = False  # whether later tests use what it creates


def made_test(name: str, texts: list[str]) -> Test:
    """A test of our own statements, in a database of its own."""
    return Test(name, [Session(wire.startup(database), [Recorded(wire.query(text), text) for text in own])
                       for database, own in (("postgres", [f"CREATE DATABASE {name}"]), (name, texts))])


@dataclass
class Recording:
    suites: dict[str, list[Test]]  # each suite needs a cluster of its own
    volatile: list[str]  # the names of the volatile built-in functions
    unguarded: list[str]  # those of the suite's own functions in C, which trust their arguments


class Execution(NamedTuple):
    request: bytes
    text: str  # of the recorded statement that it was made from


# What comes before some executions, after each of them, and at the end.
Wrapping = tuple[bytes, bytes, bytes]


class Step(NamedTuple):
    """What goes in one write: a recorded request, or a batch of executions that are each rolled back."""
    request: bytes
    executions: list[Execution]
    batch: bool
    wrapping: Wrapping | None = None  # in which the executions can be sent again after this step, if they can


class Script(NamedTuple):
    """What one session sends."""
    greeting: bytes
    steps: list[Step]


# For each script of a test, the reply to each step, or None where the session was lost.
Replies = list[list[bytes | None]]
