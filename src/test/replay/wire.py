"""PostgreSQL's wire protocol, with many messages in each write."""
import select
import socket
import struct
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

SOCKET = ".s.PGSQL.5432"


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + (len(body) + 4).to_bytes(4, "big") + body


def messages(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The kind and the body of each whole message."""
    start, size = 0, len(data)
    while start + 5 <= size:
        end = start + 1 + int.from_bytes(data[start + 1:start + 5], "big")
        if end > size:
            return
        yield data[start:start + 1], data[start + 5:end]
        start = end


def query(text: str) -> bytes:
    return message(b"Q", encode(text) + b"\0")


def parse(name: str, text: str, types: Sequence[int]) -> bytes:
    return message(b"P", encode(f"{name}\0{text}\0") + struct.pack(f"!H{len(types)}I", len(types), *types))


def close(name: str) -> bytes:
    return message(b"C", encode(f"S{name}\0"))


SYNC = message(b"S")
RUN_PORTAL = message(b"D", b"P\0") + message(b"E", bytes(5)) + SYNC


def counted(values: Sequence[bytes | None]) -> bytes:
    return b"".join(b"\xff\xff\xff\xff" if value is None else len(value).to_bytes(4, "big") + value for value in values)


def execute(name: str, values: Sequence[str | None], binary: bool = False) -> bytes:
    head = encode(f"\0{name}\0\0\0") + len(values).to_bytes(2, "big")
    parameters = counted([None if value is None else encode(value) for value in values])
    return message(b"B", head + parameters + (b"\0\1\0\1" if binary else b"\0\0")) + RUN_PORTAL


def startup(database: str, options: Mapping[str, str] | None = None) -> bytes:
    pairs = {"user": "postgres", "database": database, **(options or {})}
    return message(b"", b"\0\3\0\0" + encode("".join(f"{name}\0{value}\0" for name, value in pairs.items()) + "\0"))


def fields(body: bytes) -> dict[str, str]:
    """The fields of an error or a notice."""
    return {chr(field[0]): decode(field[1:]) for field in body.split(b"\0") if field}


def columns(body: bytes) -> list[bytes | None]:
    values: list[bytes | None] = []
    start = 2
    while start < len(body):
        size = int.from_bytes(body[start:start + 4], "big", signed=True)
        start += 4 + max(size, 0)
        values.append(None if size < 0 else body[start - size:start])
    return values


# This follows each request.  It changes nothing in any state of a session, and
# no text can look like its reply, so replies are told apart without parsing.
MARK = close("mark") * 3 + SYNC
MARK_REPLY = message(b"3") * 3 + b"Z\0\0\0\5"


def processor_time(pid: int) -> float:
    """The seconds for which a process has run.  Unlike the clock, this does not depend on the machine's load."""
    try:
        with open(f"/proc/{pid}/schedstat", "rb", buffering=0) as file:
            return int(file.read(100).split()[0]) / 1e9
    except (OSError, IndexError):
        return 0


class Refused(Exception):
    """The server did not start a session."""


class Lost(Exception):
    """The session ended or hung, after some whole replies and a part of the next."""

    def __init__(self, replies: list[bytes], part: bytes, hung: bool) -> None:
        self.replies, self.part, self.hung = replies, part, hung


class Connection:
    def __init__(self, folder: Path, greeting: bytes) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.status = b"I"
        data = b""
        try:
            self.socket.connect(str(folder / SOCKET))
            self.socket.sendall(greeting)
            while b"Z" not in (found := dict(messages(data))):
                if not (more := self.socket.recv(65536)):
                    raise ConnectionError(fields(found.get(b"E", b"")).get("M"))
                data += more
        except OSError as error:
            self.socket.close()
            raise Refused(str(error)) from error
        self.pid = int.from_bytes(found[b"K"][:4], "big")
        self.socket.setblocking(False)

    def exchange(self, requests: Sequence[bytes], patience: float, nap: float = 0) -> list[bytes]:
        """Sends the requests without waiting, and returns the reply to each.

        The server writes after every statement.  A nap lets some of those writes gather, which costs far less than
        waking for each.  The naps grow while few gather, and shrink before the socket is full.  Each reply may take as
        many seconds as patience gives.
        """
        unsent = memoryview(MARK.join(requests) + MARK)
        replies: list[bytes] = []
        data = bytearray()
        deadline = time.monotonic() + patience
        while len(replies) < len(requests):
            searched = max(0, len(data) - len(MARK_REPLY))
            more = None
            try:
                if unsent:
                    unsent = unsent[self.socket.send(unsent):]
            except BlockingIOError:
                pass
            except OSError:
                unsent = unsent[:0]
            if nap:
                time.sleep(nap)
            if select.select([self.socket], [self.socket] if unsent else [], [], 1)[0]:
                try:
                    more = self.socket.recv(1 << 18)
                except OSError:
                    more = b""
                data += more
                crowded = len(more) > 100_000 or more.count(b"Z\0\0\0\5") > 150
                nap = nap / 2 if crowded else min(nap * 1.25, 0.02)
            while 0 <= (end := data.find(MARK_REPLY, searched)) < len(data) - len(MARK_REPLY):
                replies.append(bytes(data[:end]))
                end += len(MARK_REPLY)
                self.status = bytes(data[end:end + 1])
                del data[:end + 1]
                searched, deadline = 0, time.monotonic() + patience
            if more == b"" or time.monotonic() > deadline or len(data) > 1 << 29:
                raise Lost(replies, bytes(data), hung=more != b"")
        return replies

    def rows(self, text: str) -> list[list[str]]:
        reply = list(messages(self.exchange([query(text)], 300)[0]))
        for kind, body in reply:
            if kind == b"E":
                raise RuntimeError(f"{fields(body)['M']}, in: {text}")
        return [[decode(value or b"") for value in columns(body)] for kind, body in reply if kind == b"D"]

    def close(self) -> None:
        """Waits for the backend to end or to park, so that the next session never sees its temporary tables."""
        with self.socket:
            try:
                self.socket.settimeout(300)
                self.socket.sendall(message(b"X"))
                while self.socket.recv(65536):
                    pass
            except OSError:
                pass
