"""pg-boss, the job queue for Node.js, used by the service in bench/jobs."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from random import Random

from . import process
from .datasets import Dataset
from .server import Server
from .web import LOOPBACK, Application, Browser, free_port, serving

SERVICE = Path(__file__).resolve().parents[1] / "jobs"
QUEUES = [f"queue{number}" for number in range(5)]
FINISHED = 2000  # jobs in each queue
WAITING = 20


def _service(server: Server) -> AbstractContextManager[Browser]:
    port = free_port()
    return serving(["node", SERVICE / "jobs.js", LOOPBACK, port],
                   server.client_environment | {"PGUSER": server.owner}, port)


def _fill(server: Server) -> None:
    with _service(server) as browser:
        for queue in QUEUES:
            browser.request("/fill", json.dumps({"queue": queue, "finished": FINISHED, "waiting": WAITING}))


def _version() -> str:
    return "".join(path.read_text() for path in sorted(SERVICE.glob("*.js*"))) + repr((QUEUES, FINISHED, WAITING))


JOBS = Dataset("pg-boss", fill=_fill, version=_version)


def _round(browser: Browser, choices: Random) -> None:
    """Ten requests, each of which sends a job, fetches one and completes it."""
    for _ in range(10):
        browser.request("/job", json.dumps({"queue": choices.choice(QUEUES), "order": choices.randint(1, 10**6)}))


class PgBoss(Application):
    warm_up = 40
    rounds = 20

    def obstacle(self) -> str | None:
        folders = os.environ.get("NODE_PATH", "").split(os.pathsep)
        if not any(Path(folder, "pg-boss").is_dir() for folder in folders if folder):
            return "pg-boss is not in NODE_PATH"
        return process.missing("node")

    @contextmanager
    def opened(self, server: Server) -> Iterator[Callable[[Random], None]]:
        with _service(server) as browser:
            yield lambda choices: _round(browser, choices)
