"""What a workload and a measure are."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from .datasets import ACCOUNTS, MB_PER_SCALE, PAGES_PER_SCALE, Dataset
from .idle import idle_connections
from .pgbench import Load
from .process import Command
from .server import PARKING, Build, Server
from .standby import Standby
from .workspace import Workspace

SMALLEST_POOL_MB = 256
PINS_PER_CLIENT = 8
WITH_STATEMENTS = {"shared_preload_libraries": "pg_stat_statements"}  # settings for a workload


@dataclass(frozen=True)
class Sizes:
    """How large a run is."""

    clients: tuple[int, ...]
    clients_chosen: bool  # by the user, so that every workload runs at all of them
    scale: int  # for throughput
    count_scale: int  # for the counts, which gain nothing from a large machine
    duration: int
    pairs: int


@dataclass(frozen=True)
class Figure:
    """One number from one turn. Figures of a workload with the same label share a row of the table."""

    label: str
    value: float
    clients: int | None = None  # set on the points of the plot
    detail: Mapping[str, object] | None = None  # goes into the JSON
    note: str = ""  # Abreast's is printed beside the row


@dataclass(frozen=True)
class Workload:
    name: str
    description: str
    load: Load
    measures: tuple["Measure", ...]
    dataset: Dataset = ACCOUNTS
    settings: Mapping[str, str] = field(default_factory=dict)
    evicting: bool = False  # the pool is a tenth of pgbench_accounts; otherwise it holds all the data
    standby: bool = False  # the load goes to a streaming standby
    idle: int = 0  # connections that are open meanwhile, and do nothing
    default: bool = True
    group: str = ""  # a name by which --workloads chooses it along with others
    switch: str = ""  # a mechanism's setting; if given, Abreast is compared with itself with that off, not with stock


@dataclass(frozen=True)
class Turn:
    """One build's go at one measure."""

    workspace: Workspace
    build: Build
    workload: Workload
    sizes: Sizes
    side: str = "abreast"  # which column of the table the build stands in

    def without_parking(self) -> "Turn":
        """For a measure that needs each of pgbench's sessions to have a process of its own."""
        return replace(self, build=replace(self.build.without(PARKING) or self.build, name=self.build.name))

    def server(self, scale: int | None = None, copy: bool = False) -> Server:
        """A server set up for the workload, not yet started. It gets a copy of the data if the load writes."""
        scale = scale or self.sizes.count_scale
        most_clients = max(self.sizes.clients)
        if self.workload.evicting:
            pool = str(max(scale * PAGES_PER_SCALE // 10, PINS_PER_CLIENT * most_clients))
        else:
            data_mb = scale * MB_PER_SCALE if self.workload.dataset.grows_with_scale else 0
            pool = f"{max(data_mb * 3 // 2, SMALLEST_POOL_MB)}MB"
        sized = {"shared_buffers": pool, "max_connections": str(max(100, 2 * most_clients) + self.workload.idle)}
        server = self.workspace.server(self.build, self.workload.dataset, scale,
                                       {**sized, **self.workload.settings}, copy or self.workload.load.writes)
        return Standby.of(server) if self.workload.standby else server

    @contextmanager
    def running(self, server: Server, under: Command = (),
                environment: Mapping[str, str] | None = None) -> Iterator[Server]:
        """Run the server, with the workload's idle connections."""
        with server.running(under, environment), idle_connections(server, self.workload.idle):
            yield server

    @contextmanager
    def warm(self, server: Server, under: Command = (),
             environment: Mapping[str, str] | None = None) -> Iterator[Server]:
        """Run the server, with the data in its pool if the pool is meant to hold it."""
        with self.running(server, under, environment):
            if not self.workload.evicting:
                server.prewarm()
            yield server


class Measure(ABC):
    """A way to take figures from a workload."""

    name: str  # what --measures calls it
    noisy: bool = False  # if so it is taken in every pair, otherwise in one
    default: bool = True  # if not, it is taken only when it or its workload is named
    abreast_only: bool = False  # if so, stock has nothing to count
    difference: bool = False  # if so, the row's note says how much Abreast adds

    def obstacle(self) -> str | None:
        """Why it cannot be taken on this machine, if it cannot."""
        return None

    @abstractmethod
    def take(self, turn: Turn) -> list[Figure]:
        """Start a server, measure it, and stop it."""
