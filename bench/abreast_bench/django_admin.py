"""Django's admin over the site in bench/library, used by a member of its staff."""

import importlib.metadata
import importlib.util
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from urllib.parse import urlencode

from library.sizes import AUTHORS, BOOKS, PUBLISHERS, REVIEWS, SUBJECTS

from . import process
from .datasets import Dataset
from .process import BenchError
from .server import Server
from .web import LOOPBACK, Application, Browser, free_port, serving

SITE = Path(__file__).resolve().parents[1] / "library"
PASSWORD_FILE = "clerk-password"  # in the data directory, so that it is copied with the rows


def _environment(server: Server) -> dict[str, str]:
    return server.client_environment | {"PYTHONPATH": str(SITE.parent), "DJANGO_SETTINGS_MODULE": "library.settings"}


def _fill(server: Server) -> None:
    password = secrets.token_hex(16)
    (server.data / PASSWORD_FILE).write_text(password)
    process.run(sys.executable, "-B", "-m", "library.fill", environment=_environment(server) | {"PASSWORD": password})


def _version() -> str:
    return importlib.metadata.version("django") + "".join(path.read_text() for path in sorted(SITE.glob("*.py")))


LIBRARY = Dataset("django", fill=_fill, version=_version)


def _submit(browser: Browser, path: str, expected: str, **fields: object) -> None:
    """Django answers a form that it refuses with status 200, so the next page must hold the expected words."""
    token = next(cookie.value for cookie in browser.cookies if cookie.name == "csrftoken")
    if expected not in browser.request(path, urlencode({**fields, "csrfmiddlewaretoken": token}, doseq=True)):
        raise BenchError(f"Django refused the form at {path}")


def _round(browser: Browser, choices: Random) -> None:
    """Ten requests, of which the last follows a redirection."""
    pick = choices.randint
    book = f"/admin/library/book/{pick(1, BOOKS)}"
    for path in ("/admin/",
                 f"/admin/library/book/?p={pick(1, 5)}",
                 f"/admin/library/book/?publisher__id__exact={pick(1, PUBLISHERS)}",
                 f"/admin/library/author/?q=a{pick(1, AUTHORS)}%40example.org",
                 f"/admin/library/author/{pick(1, AUTHORS)}/change/",
                 f"/admin/library/review/{pick(1, REVIEWS)}/change/",
                 f"{book}/history/", f"{book}/change/"):
        browser.request(path)
    _submit(browser, f"{book}/change/", "was changed successfully", name=f"title {pick(1, 10**6)}",
            author=pick(1, AUTHORS), publisher=pick(1, PUBLISHERS), price=pick(5, 90),
            subjects=choices.sample(range(1, SUBJECTS + 1), 2))


class DjangoAdmin(Application):
    warm_up = 20
    rounds = 10

    def __init__(self, lasting: bool = True) -> None:
        """Django's default is not a lasting connection, but one for each request."""
        self._settings = {"LASTING_CONNECTION": "yes" if lasting else ""}

    def obstacle(self) -> str | None:
        return next((f"python3-{name} is not installed" for name in ("django", "psycopg2")
                     if not importlib.util.find_spec(name)), None)

    @contextmanager
    def opened(self, server: Server) -> Iterator[Callable[[Random], None]]:
        port = free_port()
        # With one thread, Django has one connection at a time.
        command = [sys.executable, "-B", "-m", "django", "runserver", "--noreload", "--nothreading",
                   f"{LOOPBACK}:{port}"]
        with serving(command, _environment(server) | self._settings, port) as browser:
            browser.request("/admin/login/")
            _submit(browser, "/admin/login/?next=/admin/", "Site administration", username="clerk",
                    password=(server.data / PASSWORD_FILE).read_text())
            yield lambda choices: _round(browser, choices)
