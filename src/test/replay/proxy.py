"""Stands between psql and a server, and notes what psql sends.

Unlike the server's log, this has the data of COPY, the parameters and function calls, each session's options, and the
very bytes of a text in any encoding.
"""
import re
import select
import socket
import threading
from pathlib import Path

from . import wire
from .script import Recorded, Session

ERROR = re.compile(rb"\0VERROR\0C(\w{5})\0")
BACKEND = re.compile(rb"K\0\0\0\x0c(.{4})", re.S)


class Notes:
    """The requests of one session.  psql sends each only when it has the reply to the last."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.unread = b""
        self.complete = True
        self.pid = 0
        self.began = 0.0

    def from_client(self, data: bytes) -> None:
        self.unread += data
        statements = self.session.statements
        used = 0
        for kind, body in wire.messages(self.unread):
            used += 5 + len(body)
            if self.complete and kind not in b"dcf":
                now = wire.processor_time(self.pid)
                if statements:
                    statements[-1].seconds = now - self.began
                self.began = now
                if kind == b"X":
                    break
                statements.append(Recorded(b"", ""))
            statements[-1].request += wire.message(kind, body)
            if kind in b"QP":
                statements[-1].text = wire.decode(body.split(b"\0")[kind == b"P"])
            self.complete = kind in b"QSFdcf"
        self.unread = self.unread[used:]

    def from_server(self, data: bytes) -> None:
        if not self.pid and (backend := BACKEND.search(data)):
            self.pid = int.from_bytes(backend[1], "big")
        if self.session.statements and (error := ERROR.search(data)):
            self.session.statements[-1].error = error[1].decode()


class Proxy:
    def __init__(self, folder: Path, server: Path) -> None:
        self.server = server
        self.sessions: list[Session] = []
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(folder / wire.SOCKET))
        self.listener.listen()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        while True:
            try:
                client = self.listener.accept()[0]
            except OSError:
                return
            threading.Thread(target=self.relay, args=(client,), daemon=True).start()

    def relay(self, client: socket.socket) -> None:
        with client, socket.socket(socket.AF_UNIX) as server:
            server.connect(str(self.server / wire.SOCKET))
            size = client.recv(4, socket.MSG_WAITALL)
            session = Session(size + client.recv(int.from_bytes(size, "big") - 4, socket.MSG_WAITALL))
            self.sessions.append(session)
            server.sendall(session.greeting)
            notes = Notes(session)
            try:
                while True:
                    source = select.select([server, client], [], [])[0][0]
                    if not (data := source.recv(65536)):
                        return
                    (notes.from_client if source is client else notes.from_server)(data)
                    (server if source is client else client).sendall(data)
            except ConnectionError:
                return

    def take(self) -> list[Session]:
        """The sessions since the last call, in the order in which they began."""
        sessions, self.sessions = self.sessions, []
        return [session for session in sessions if session.statements]

    def close(self) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
