"""Connections that are open and do nothing."""

import resource
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .client import connect
from .process import BenchError
from .server import Server

SPARE_FILES = 100


def allow_files(connections: int) -> None:
    count = connections + SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < count:
        raise BenchError(f"this needs {count} open files, and the limit (ulimit -Hn) is {hard}")
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard))


@contextmanager
def idle_connections(server: Server, count: int) -> Iterator[None]:
    """Hold them for the length of the block. They are bare sockets, so that no client uses memory or time."""
    with ExitStack() as stack:
        if count:
            allow_files(count)
            for _ in range(count):
                stack.enter_context(connect(server))
        yield
