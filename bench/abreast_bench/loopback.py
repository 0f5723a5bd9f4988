"""A server whose clients come over TCP, on the loopback interface."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from . import process
from .client import connect
from .process import Command
from .server import Server
from .web import LOOPBACK, free_port

# Every account on the machine can reach the port, so it asks for a password that only this process knows.
RULES = "local all all trust\n{rule} " + LOOPBACK + "/32 scram-sha-256\n"


def _tls_settings(server: Server) -> dict[str, str]:
    """With a new certificate, of the kind that Debian makes for a server."""
    key, certificate = server.scratch / "server.key", server.scratch / "server.crt"
    process.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={LOOPBACK}",
                "-keyout", key, "-out", certificate)
    return {"ssl": "on", "ssl_key_file": str(key), "ssl_cert_file": str(certificate)}


@dataclass(frozen=True, kw_only=True)
class Loopback(Server):
    local: Server  # the same server, through its Unix socket
    role: str
    password: str
    tls: bool

    @classmethod
    def of(cls, server: Server, rule: str = "host all all", role: str = "", tls: bool = False) -> "Loopback":
        """The server must have a copy of the data, since the role, or else its owner, gets a password."""
        rules = server.scratch / "pg_hba.conf"
        rules.write_text(RULES.format(rule=rule))
        settings = {**server.settings, "hba_file": str(rules), **(_tls_settings(server) if tls else {})}
        local = replace(server, port=free_port(), listen=LOOPBACK, settings=settings)
        return cls(**vars(local), local=local, role=role or server.owner, password=secrets.token_hex(), tls=tls)

    @property
    def client_environment(self) -> dict[str, str]:
        return super().client_environment | {"PGHOST": LOOPBACK, "PGUSER": self.role, "PGPASSWORD": self.password,
                                             "PGSSLMODE": "require" if self.tls else "disable",
                                             "PGGSSENCMODE": "disable"}

    def sql(self, *statements: str) -> str:
        return self.local.sql(*statements)

    @contextmanager
    def running(self, under: Command = (), environment: Mapping[str, str] | None = None) -> Iterator[Server]:
        with self.local.running(under, environment):
            with connect(self.local) as session:  # not by psql, whose command line every account can read
                session.query(f"""ALTER ROLE "{self.role}" PASSWORD '{self.password}'""")
            yield self
