"""The group "connections": clients that connect for each request, and loads on which parking can only cost."""

import time
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

from . import family, process
from .client import Login, connect
from .datasets import Dataset
from .django_admin import LIBRARY, DjangoAdmin
from .loopback import Loopback
from .mediawiki import WIKI, MediaWiki
from .meters import Levels
from .model import WITH_STATEMENTS, Measure, Workload
from .pgbench import Load, Run
from .pooler import ConnectionRate
from .process import BenchError
from .server import Server
from .web import Application
from .whole_server import AllInstructions, AllProcessorTime
from .windows import NO_SCRIPT, Meter, Scenario, Window

GROUP = "connections"

ROLE, OTHER_ROLE = "shopper", "neighbour"  # a superuser may replicate, and so gets a new process over TLS
DATABASES = [f"tenant{number}" for number in range(50)]
ITEMS = 1000
TABLE = f"""
    CREATE TABLE item AS SELECT id, md5(id::text) AS name FROM generate_series(1, {ITEMS}) id;
    ALTER TABLE item ADD PRIMARY KEY (id);
    GRANT SELECT ON item TO PUBLIC;
"""
LOOKUP = "SELECT name FROM item WHERE id = {}"
LOGINS = Dataset("logins", f"CREATE ROLE {ROLE} LOGIN; CREATE ROLE {OTHER_ROLE} LOGIN; {TABLE}")


def _copy_database(server: Server) -> None:
    server.sql("VACUUM (FREEZE, ANALYZE)",
               *(f"CREATE DATABASE {name} TEMPLATE postgres STRATEGY file_copy" for name in DATABASES))


TENANTS = replace(LOGINS, name="databases", fill=_copy_database, version=DATABASES.__repr__)

# Enough connections for a login to count as frequent, and for its processes to learn the lookup.
WARM_UP = 30
TURNS_TO_WARM = 9  # of each of many logins
CONNECTIONS = 100
# valgrind takes a second or more for a new process, and the counts of two differ little.
FEW_CONNECTIONS = 4
FEW_ROUNDS = 2
# An application's own work takes far longer than the server's, and a timed figure needs many turns.
TIMED_ROUNDS = (8, 4)  # to warm up, and to measure


@dataclass(frozen=True, kw_only=True)
class Visits(Scenario):
    """Connections that follow each other, and each send one lookup."""

    warm_up: int = WARM_UP
    connections: int = CONNECTIONS
    beside_parked: bool = False  # if so, a second window follows, beside the parked processes of another login

    @abstractmethod
    def send(self, server: Server, count: int) -> None:
        """Make so many connections."""

    def run(self, server: Server, load: Load, meter: Meter) -> None:
        self.send(server, self.warm_up)
        with meter(Window("", self.connections, "connection")):
            self.send(server, self.connections)
        if self.beside_parked:
            # None of that login's sessions falls inside the window, where it would be a gain.
            for _ in range(WARM_UP // 2):
                with connect(server, login=Login(OTHER_ROLE)) as one, connect(server, login=Login(OTHER_ROLE)) as two:
                    parked = (one.pid, two.pid)
            with meter(Window("beside parked processes", self.connections, "connection")):
                self.send(server, self.connections)
            if server.build.parks and not any(map(family.exists, parked)):
                raise BenchError("the parked processes did not last to the end of the window; is the machine busy?")


@dataclass(frozen=True, kw_only=True)
class LocalVisits(Visits):
    """By the Unix socket and with no password, so that the least work hides what parking costs."""

    logins: Sequence[Login] = (Login(ROLE),)  # which take turns
    first: str = ""  # a statement to send before the lookup
    pause: float = 0  # seconds after each connection
    learning: int = 0  # turns of each login that a server which parks gets first, with no pauses

    def run(self, server: Server, load: Load, meter: Meter) -> None:
        if server.build.parks:
            replace(self, pause=0).send(server, self.learning * len(self.logins))
        super().run(server, load, meter)

    def send(self, server: Server, count: int) -> None:
        for key, login in enumerate(islice(cycle(self.logins), count)):
            with connect(server, login=login) as session:
                if self.first:
                    session.query(self.first)
                session.query(LOOKUP.format(1 + key % ITEMS))
            time.sleep(self.pause)


@dataclass(frozen=True, kw_only=True)
class TcpVisits(Visits):
    """From pgbench, with SCRAM."""

    rule: str = "host all all"  # the start of the only line of pg_hba.conf for TCP
    tls: bool = False

    def obstacle(self) -> str | None:
        return process.missing("openssl") if self.tls else None

    def adapt(self, server: Server) -> Server:
        return Loopback.of(server, self.rule, ROLE, self.tls)

    def send(self, server: Server, count: int) -> None:
        load = Load(f"\\set id random(1, {ITEMS})\n{LOOKUP.format(':id')};\n", "simple", reconnects=True)
        server.pgbench(load, Run(transactions=count - 1))  # it also connects once to begin with


def _visits(name: str, clause: str, visits: Visits, *more: Measure) -> Workload:
    return Workload(name, f"a connection for each lookup, {clause}", NO_SCRIPT, (AllProcessorTime(visits), *more),
                    LOGINS)


def _rotation(name: str, clause: str, *roles: str, pause: float = 0) -> Workload:
    """It changes nothing, and so needs no copy of its many databases."""
    logins = [Login(role, database) for role in roles for database in DATABASES]
    visits = LocalVisits(logins=logins, warm_up=len(logins), learning=TURNS_TO_WARM, pause=pause)
    return replace(_visits(name, f"to each of {len(DATABASES)} databases in turn{clause}", visits),
                   load=Load(""), dataset=TENANTS)


def _application(name: str, description: str, application: Application, dataset: Dataset) -> Workload:
    return Workload(name, f"{description}, with pg_stat_statements", NO_SCRIPT,
                    (AllInstructions(application.for_rounds(application.warm_up, FEW_ROUNDS)),
                     AllProcessorTime(application.for_rounds(*TIMED_ROUNDS)), Levels(application, texts=True)),
                    dataset, WITH_STATEMENTS)


_SELECT = Load("select-only", "simple", builtin=True, reconnects=True)
_READ_PID = "SELECT pg_backend_pid()"

# The table of mechanisms has these.
REUSED = AllInstructions(LocalVisits(connections=FEW_CONNECTIONS))
FORKED = AllInstructions(LocalVisits(first=_READ_PID, warm_up=1, connections=FEW_CONNECTIONS))

CONNECTION_WORKLOADS = tuple(replace(workload, group=GROUP) for workload in (
    _visits("connect-local", "by the Unix socket", LocalVisits(), REUSED),
    _visits("connect-scram", "by TCP with SCRAM", TcpVisits()),
    _visits("connect-tls", "with TLS, where pg_hba.conf admits one database and role",
            TcpVisits(rule=f"hostssl postgres {ROLE}", tls=True)),
    Workload("connect-rate", "pgbench -S -C", _SELECT, (ConnectionRate(),)),
    Workload("connect-rate-pooled", "the same, with stock behind pgbouncer in session mode",
             _SELECT, (ConnectionRate(pool=True),)),
    _application("mediawiki", "MediaWiki, for readers and an editor", MediaWiki(), WIKI),
    _application("django-reconnecting", "Django's admin, with its default of a connection for each request",
                 DjangoAdmin(lasting=False), LIBRARY),
    _visits("connect-pid", "whose session reads pg_backend_pid()", LocalVisits(first=_READ_PID, beside_parked=True)),
    _visits("connect-temporary", "whose session makes a temporary table",
            LocalVisits(first="CREATE TEMPORARY TABLE basket (id int)", beside_parked=True)),
    _visits("connect-tls-any", "with TLS, where pg_hba.conf admits every login",
            TcpVisits(tls=True, beside_parked=True)),
    _rotation("connect-databases", "", ROLE),
    # At full speed half of the logins would keep their processes. Slowly, each loses its own before its next turn.
    _rotation("connect-logins", ", as each of two roles, slowly", ROLE, OTHER_ROLE, pause=0.015),
))
