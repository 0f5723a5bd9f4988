"""A server whose clients come over TCP, on the loopback interface."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from .client import connect
from .process import Command
from .server import Server
from .web import LOOPBACK, free_port

# Every account on the machine can reach the port, so it asks for a password that only this process knows.
RULES = f"local all all trust\nhost all all {LOOPBACK}/32 scram-sha-256\n"


@dataclass(frozen=True, kw_only=True)
class Loopback(Server):
    local: Server  # the same server, through its Unix socket
    password: str

    @classmethod
    def of(cls, server: Server) -> "Loopback":
        """The server must have a copy of the data, since its owner gets a password."""
        rules = server.scratch / "pg_hba.conf"
        rules.write_text(RULES)
        local = replace(server, port=free_port(), listen=LOOPBACK, settings={**server.settings, "hba_file": str(rules)})
        return cls(**vars(local), local=local, password=secrets.token_hex())

    @property
    def client_environment(self) -> dict[str, str]:
        return super().client_environment | {"PGHOST": LOOPBACK, "PGPASSWORD": self.password,
                                             "PGSSLMODE": "disable", "PGGSSENCMODE": "disable"}

    @contextmanager
    def running(self, under: Command = (), environment: Mapping[str, str] | None = None) -> Iterator[Server]:
        with self.local.running(under, environment):
            with connect(self.local) as session:  # not by psql, whose command line every account can read
                session.query(f"ALTER ROLE CURRENT_USER PASSWORD '{self.password}'")
            yield self
