"""A scenario drives a server, and marks the stretches of its work that a meter is to read."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from .pgbench import Load
from .server import Server

# The load of a workload whose scenarios send what they like, to a copy of the data.
NO_SCRIPT = Load("", writes=True)


@dataclass(frozen=True)
class Window:
    """A stretch of a scenario. The sessions to be measured are idle at both its ends, or lie wholly inside it."""

    name: str = ""  # needed if the scenario has several
    count: int = 1
    unit: str = "transaction"  # what is counted

    def label(self, what: str) -> str:
        return f"{what}, {self.name}" if self.name else what


Meter = Callable[[Window], AbstractContextManager[None]]


class Scenario(ABC):
    def obstacle(self) -> str | None:
        """Why it cannot run on this machine, if it cannot."""
        return None

    def adapt(self, server: Server) -> Server:
        """The server that it needs, from one that has not started."""
        return server

    @abstractmethod
    def run(self, server: Server, load: Load, meter: Meter) -> None:
        """Do the work of each window inside "with meter(window)". The load is the workload's."""
