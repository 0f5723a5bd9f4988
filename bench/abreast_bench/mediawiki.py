"""MediaWiki under PHP's own web server, used by readers and an editor."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from urllib.parse import urlencode

from . import process
from .datasets import Dataset
from .process import BenchError
from .server import Server
from .web import LOOPBACK, Application, Browser, free_port, serving

SETTINGS = Path(__file__).resolve().parents[1] / "wiki" / "LocalSettings.php"
PAGES = 200
CATEGORIES = 20
WORDS = 1000
POPULARITY = [1 / rank for rank in range(1, PAGES + 1)]
EDITOR = "Editor"

# Without these, MediaWiki has no way to fetch a URL. The log of requests would fill its pipe.
PHP = ("php", "-q", "-d", "allow_url_fopen=0", "-d", "disable_functions=curl_init,curl_multi_init,mail")
MODULES = ("pgsql", "intl", "mbstring", "xml")


def _source() -> Path:
    return Path(os.environ.get("MW_INSTALL_PATH", "/usr/share/mediawiki"))


def _home(server: Server) -> Path:
    """MediaWiki's files lie in the data directory, so that they are copied with the rows."""
    return server.data / "wiki"


def _environment(server: Server, port: int) -> dict[str, str]:
    return server.client_environment | {
        "PGUSER": server.owner, "MW_INSTALL_PATH": str(_source()), "MW_CONFIG_FILE": str(SETTINGS),
        "WIKI_HOME": str(_home(server)), "WIKI_SERVER": f"http://{LOOPBACK}:{port}"}


def _words(choices: Random, count: int) -> str:
    return " ".join(f"word{choices.randrange(WORDS)}" for _ in range(count))


def article(choices: Random) -> str:
    """Three sections with two links each, a template and a category."""
    sections = (f"== Section {number} ==\n" + " ".join(f"{_words(choices, 20)} [[Page {choices.randrange(PAGES)}]]."
                                                       for _ in range(2)) for number in range(3))
    return "\n".join([f"{{{{Note|{_words(choices, 3)}}}}}", *sections,
                      f"[[Category:Subject {choices.randrange(CATEGORIES)}]]"])


def _dump() -> str:
    choices = Random(1)
    pages = {"Template:Note": "''{{{1}}}''", **{f"Page {number}": article(choices) for number in range(PAGES)}}
    return ('<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/" version="0.11">'
            + "".join(f"<page><title>{title}</title><revision><timestamp>2020-01-01T00:00:00Z</timestamp>"
                      f"<contributor><username>{EDITOR}</username></contributor><text>{text}</text></revision></page>"
                      for title, text in pages.items()) + "</mediawiki>")


def _fill(server: Server) -> None:
    home, port, scripts = _home(server), free_port(), _source() / "maintenance"
    home.mkdir()
    for name in ("password", "secret"):
        (home / name).write_text(secrets.token_hex(32))
    (server.scratch / "pages.xml").write_text(_dump())
    environment = _environment(server, port)
    # The installer refuses to run where it finds settings. Those that it writes are not used.
    process.run(*PHP, scripts / "install.php", "--dbtype=postgres", f"--dbserver={server.socket_folder}",
                f"--dbport={server.port}", "--dbname=postgres", f"--dbuser={server.owner}",
                f"--installdbuser={server.owner}", f"--server={environment['WIKI_SERVER']}", "--skins=Vector",
                f"--confpath={server.scratch}", f"--passfile={home / 'password'}", "Bench", EDITOR,
                environment=environment | {"MW_CONFIG_FILE": str(server.scratch / "LocalSettings.php")})
    process.run(*PHP, scripts / "importDump.php", server.scratch / "pages.xml", environment=environment)
    process.run(*PHP, scripts / "runJobs.php", environment=environment)
    server.sql("TRUNCATE mediawiki.objectcache")  # its rows expire, and the data is kept for later runs


def _version() -> str:
    return (_source() / "includes" / "Defines.php").read_text() + SETTINGS.read_text() + _dump()


WIKI = Dataset("mediawiki", fill=_fill, version=_version)


def _log_in(browser: Browser, password: str) -> None:
    tokens = json.loads(browser.request("/api.php?format=json&action=query&meta=tokens&type=login"))
    answer = browser.request("/api.php?format=json&action=login", urlencode(
        {"lgname": EDITOR, "lgpassword": password, "lgtoken": tokens["query"]["tokens"]["logintoken"]}))
    if '"Success"' not in answer:
        raise BenchError(f"MediaWiki refused the editor: {answer}")


def hidden_fields(form: str) -> dict[str, str]:
    """The name and the value of each, in either order and with either kind of quote."""
    inputs = (dict((name, value) for name, _, value in re.findall(r"""(\w+)=(["'])(.*?)\2""", tag))
              for tag in re.findall(r"<input [^>]*>", form))
    return {each["name"]: each.get("value", "") for each in inputs if each.get("type") == "hidden" and "name" in each}


def _round(reader: Browser, editor: Browser, choices: Random) -> None:
    """Ten requests, of which the last follows a redirection."""
    def request(browser: Browser, expected: str, body: str | None = None, **query: object) -> str:
        answer = browser.request(f"/index.php?{urlencode(query)}", body, headers={"Seed": str(choices.random())})
        if expected not in answer:
            raise BenchError(f"MediaWiki's answer to {query} lacks {expected!r}")
        return answer

    *read, traced, edited = (f"Page_{number}" for number in choices.choices(range(PAGES), POPULARITY, k=7))
    for title in read:
        request(reader, "Section 2", title=title)
    request(reader, "pagehistory", title=traced, action="history")
    request(reader, "searchresults", title="Special:Search", search=_words(choices, 1), fulltext=1)
    form = request(editor, "wpEditToken", title=edited, action="edit")
    fields = hidden_fields(form) | {"title": edited, "wpTextbox1": article(choices), "wpSave": "Save"}
    request(editor, '"wgAction":"view"', urlencode(fields), title=edited, action="submit")  # or the form comes back
    # MediaWiki works on after it has answered. PHP serves this file only when that is over.
    reader.request("/composer.json")


class MediaWiki(Application):
    warm_up = 20
    rounds = 5

    def obstacle(self) -> str | None:
        if not (_source() / "index.php").exists():
            return f"there is no MediaWiki in {_source()}; MW_INSTALL_PATH names another folder"
        loaded = process.run("php", "-m").split() if shutil.which("php") else []
        return next((f"php-{name} is not installed" for name in MODULES if name not in loaded), None)

    @contextmanager
    def opened(self, server: Server) -> Iterator[Callable[[Random], None]]:
        port = free_port()
        with serving([*PHP, "-S", f"{LOOPBACK}:{port}", "-t", _source()], _environment(server, port), port) as editor:
            _log_in(editor, (_home(server) / "password").read_text())
            reader = Browser(port)
            yield lambda choices: _round(reader, editor, choices)
