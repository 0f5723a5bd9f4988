"""A session that speaks the wire protocol itself, since libpq cannot send an Execute with a limit on rows."""

import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from .process import PATIENCE, BenchError
from .server import FAREWELL, Server

PROTOCOL_VERSION = 3 << 16
ASIDE = "bench-aside"  # the application_name of sessions that no meter counts

Rows = list[list[str]]


def _strings(*texts: str) -> bytes:
    return b"".join(text.encode() + b"\0" for text in texts)


def _message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + struct.pack("!i", 4 + len(body)) + body


def _parse(name: str, text: str) -> bytes:
    return _message(b"P", _strings(name, text) + struct.pack("!h", 0))


def _bind(name: str, values: Sequence[object]) -> bytes:
    """Binds the unnamed portal, with everything as text, and describes it as libpq does."""
    texts = [str(value).encode() for value in values]
    parameters = b"".join(struct.pack("!i", len(text)) + text for text in texts)
    body = _strings("", name) + struct.pack("!hH", 0, len(texts)) + parameters + struct.pack("!h", 0)
    return _message(b"B", body) + _message(b"D", b"P\0")


def _execute(most_rows: int = 0) -> bytes:
    return _message(b"E", _strings("") + struct.pack("!i", most_rows))


def parse_row(body: bytes) -> list[str]:
    """The columns of a DataRow message. A null is an empty string."""
    columns, position = [], 2
    while position < len(body):
        length = max(struct.unpack_from("!i", body, position)[0], 0)
        columns.append(body[position + 4:position + 4 + length].decode(errors="replace"))
        position += 4 + length
    return columns


SYNC = _message(b"S")


class Session:
    def __init__(self, connection: socket.socket, parameters: Sequence[str]) -> None:
        self._connection = connection
        self._replies = connection.makefile("rb")
        self.pid = 0
        self._exchange(_message(b"", struct.pack("!i", PROTOCOL_VERSION) + _strings(*parameters, "")))

    def _exchange(self, messages: bytes) -> Rows:
        """Send messages, and return the rows that come before the server is ready again."""
        self._connection.sendall(messages)
        rows = []
        while len(header := self._replies.read(5)) == 5:
            kind, length = struct.unpack("!ci", header)
            body = self._replies.read(length - 4)
            if kind == b"D":
                rows.append(parse_row(body))
            elif kind == b"K":
                self.pid = struct.unpack_from("!i", body)[0]
            elif kind == b"E":
                fields = {field[:1]: field[1:] for field in body.decode(errors="replace").split("\0")}
                raise BenchError(f"the server answered with an error: {fields['M']}")
            elif kind == b"Z":
                return rows
        raise BenchError("the server closed a connection")

    def query(self, text: str) -> Rows:
        """By the simple protocol."""
        return self._exchange(_message(b"Q", _strings(text)))

    def unnamed(self, text: str, *values: object) -> Rows:
        return self._exchange(_parse("", text) + _bind("", values) + _execute() + SYNC)

    def prepare(self, name: str, text: str) -> None:
        self._exchange(_parse(name, text) + SYNC)

    def execute(self, name: str, *values: object, most_rows: int = 0) -> Rows:
        return self._exchange(_bind(name, values) + _execute(most_rows) + SYNC)

    def fetch(self, most_rows: int) -> Rows:
        """More rows of the last statement, which must have run in a transaction block."""
        return self._exchange(_execute(most_rows) + SYNC)

    def deallocate(self, name: str) -> None:
        self._exchange(_message(b"C", b"S" + _strings(name)) + SYNC)

    def notifications_until(self, last: str) -> int:
        """Read notifications up to one with this payload, and return how many came before it."""
        count = 0
        while len(header := self._replies.read(5)) == 5:
            kind, length = struct.unpack("!ci", header)
            body = self._replies.read(length - 4)
            if kind == b"A":
                if body.endswith(_strings("", last)):
                    return count
                count += 1
        raise BenchError("the server closed a connection")

    def close(self) -> None:
        """Returns when the session has ended, so that no meter finds it afterwards."""
        with suppress(OSError), self._replies:
            self._connection.sendall(_message(b"X"))
            self._replies.read()


@dataclass(frozen=True)
class Login:
    role: str
    database: str = "postgres"


@contextmanager
def connect(server: Server, aside: bool = False, login: Login | None = None) -> Iterator[Session]:
    """A session of that login, whose process may park, or else of the cluster's owner, whose process exits.

    One that stands aside is left out of every figure.
    """
    as_whom = login or Login(server.owner)
    parameters = ["user", as_whom.role, "database", as_whom.database]
    if aside:
        parameters += ["application_name", ASIDE, "pg_stat_statements.track", "none"]
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE)
        connection.connect(str(server.socket))
        session = Session(connection, parameters)
        yield session
        if not login:
            session.query(FAREWELL)
        session.close()  # after an error the server is stopped, and may be too busy to wait for
