"""A web application as a scenario: it runs on loopback, and gets the same rounds of requests in every turn."""

import copy
import random
import socket
import urllib.error
import urllib.request
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from http.cookiejar import CookieJar

from . import process
from .pgbench import Load
from .process import PATIENCE, BenchError, Command
from .server import Server
from .windows import Meter, Scenario, Window

LOOPBACK = "127.0.0.1"


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind((LOOPBACK, 0))
        return int(listener.getsockname()[1])


class Browser:
    """Keeps cookies, follows redirections, and uses no proxy."""

    def __init__(self, port: int) -> None:
        self._site = f"http://{LOOPBACK}:{port}"
        self.cookies = CookieJar()
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                                   urllib.request.HTTPCookieProcessor(self.cookies))

    def request(self, path: str, body: str | None = None, method: str | None = None,
                headers: Mapping[str, str] | None = None) -> str:
        data = None if body is None else body.encode()
        request = urllib.request.Request(self._site + path, data, dict(headers or {}), method=method)
        try:
            with self._opener.open(request, timeout=PATIENCE) as response:
                return str(response.read().decode())
        except urllib.error.HTTPError as error:
            raise BenchError(f"{request.get_method()} {path}: {error.code} {error.read()[:300]!r}") from error


@contextmanager
def serving(command: Command, environment: Mapping[str, str], port: int) -> Iterator[Browser]:
    """Run a program that listens on the port."""
    def listens() -> bool:
        if program.has_ended():
            raise BenchError(f"{program.program} ended early: {program.finish()}")
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, port)) == 0

    with process.started(command, environment) as program:
        process.wait_until(listens, f"{program.program} to listen")
        yield Browser(port)


class Application(Scenario):
    warm_up: int  # rounds
    rounds: int  # that are measured

    @abstractmethod
    def opened(self, server: Server) -> AbstractContextManager[Callable[[random.Random], None]]:
        """Start the application, and give a function that sends it one round of requests."""

    def for_rounds(self, warm_up: int, rounds: int) -> "Application":
        other = copy.copy(self)
        other.warm_up, other.rounds = warm_up, rounds
        return other

    def run(self, server: Server, load: Load, meter: Meter) -> None:
        choices = random.Random(1)
        with self.opened(server) as send_round:
            for _ in range(self.warm_up):
                send_round(choices)
            with meter(Window(count=self.rounds, unit="round")):
                for _ in range(self.rounds):
                    send_round(choices)
