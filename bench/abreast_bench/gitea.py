"""Gitea, used through its API by the members of an organisation."""

import base64
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from . import process
from .datasets import Dataset
from .server import Server
from .web import LOOPBACK, Application, Browser, free_port, serving

USERS = 20  # and an administrator
REPOSITORIES = 10
ISSUES = 50  # in each repository, each with a comment
LABELS = 5  # in each repository

# Whatever could call another host is off. So are the timers and queues, whose work would fall outside the rounds.
CONFIGURATION = """
RUN_MODE = prod
[server]
HTTP_ADDR = {address}
HTTP_PORT = {port}
DOMAIN = {address}
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = postgres
HOST = {socket_folder}:{server_port}
NAME = postgres
USER = {owner}
MAX_IDLE_CONNS = 10
[security]
INSTALL_LOCK = true
DISABLE_WEBHOOKS = true
[service]
DISABLE_REGISTRATION = true
REQUIRE_SIGNIN_VIEW = true
[repository]
DISABLE_MIGRATIONS = true
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[queue]
TYPE = immediate
[log]
MODE = file
LEVEL = Warn
""" + "".join(f"[{section}]\nENABLED = false\n" for section in (
    "actions", "cron", "cron.update_checker", "federation", "mailer", "mirror", "oauth2", "packages"))


def _home(server: Server) -> Path:
    """Gitea's files lie in the data directory, so that they are copied with the rows."""
    return server.data / "gitea"


def _configured(server: Server, port: int) -> tuple[list[str], dict[str, str]]:
    """The start of a command line, and its environment."""
    program, home = Path(shutil.which("gitea") or "gitea").resolve(), _home(server)
    home.mkdir(exist_ok=True)
    (home / "app.ini").write_text(CONFIGURATION.format(
        address=LOOPBACK, port=port, socket_folder=server.socket_folder, server_port=server.port, owner=server.owner))
    return ([str(program), "--work-path", str(home), "--config", str(home / "app.ini")],
            {"HOME": str(home), "PATH": f"{program.parent}:{os.environ['PATH']}"})  # conda's git lies beside it


@dataclass(frozen=True)
class User:
    browser: Browser
    authorization: str

    def call(self, path: str, method: str = "GET", **fields: object) -> Any:
        headers = {"Authorization": self.authorization, "Content-Type": "application/json"}
        answer = self.browser.request(f"/api/v1{path}", json.dumps(fields) if fields else None, method, headers)
        return json.loads(answer or "null")


def _token(browser: Browser, name: str, password: str) -> str:
    user = User(browser, "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode())
    return f"token {user.call(f'/users/{name}/tokens', 'POST', name='bench', scopes=['all'])['sha1']}"


def _fill_repository(admin: User, users: list[User], name: str, choices: Random) -> None:
    admin.call("/orgs/works/repos", "POST", name=name, private=True)
    path = f"/repos/works/{name}"
    labels = [admin.call(f"{path}/labels", "POST", name=f"label {n}", color="#336699")["id"] for n in range(LABELS)]
    for number in range(1, ISSUES + 1):
        choices.choice(users).call(f"{path}/issues", "POST", title=f"issue {number}", body="It fails.",
                                   labels=[choices.choice(labels)])
        choices.choice(users).call(f"{path}/issues/{number}/comments", "POST", body="It does here too.")


def _fill(server: Server) -> None:
    port, password = free_port(), secrets.token_hex(16)
    gitea, environment = _configured(server, port)
    process.run(*gitea, "migrate", environment=environment)
    created = process.run(*gitea, "admin", "user", "create", "--admin", "--username=boss", "--email=boss@example.org",
                          "--random-password", "--must-change-password=false", "--access-token",
                          "--access-token-scopes=all", environment=environment)
    with serving([*gitea, "web"], environment, port) as browser:
        admin = User(browser, "token " + next(word for word in created.split() if len(word) == 40))
        admin.call("/orgs", "POST", username="works")
        team = admin.call("/orgs/works/teams", "POST", name="staff", permission="write", includes_all_repositories=True,
                          units=["repo.code", "repo.issues", "repo.pulls"])["id"]
        users = []
        for name in (f"user{n}" for n in range(USERS)):
            admin.call("/admin/users", "POST", username=name, email=f"{name}@example.org", password=password,
                       must_change_password=False)
            admin.call(f"/teams/{team}/members/{name}", "PUT")
            users.append(User(browser, _token(browser, name, password)))
        choices = Random(1)
        for number in range(REPOSITORIES):
            _fill_repository(admin, users, f"project{number}", choices)
            server.sql("ANALYZE")  # or the next one would be filled by slow plans
    (_home(server) / "tokens").write_text("\n".join(user.authorization for user in users))


def _version() -> str:
    return process.run("gitea", "--version") + repr((CONFIGURATION, USERS, REPOSITORIES, ISSUES, LABELS))


FORGE = Dataset("gitea", fill=_fill, version=_version)


def _round(users: list[User], choices: Random) -> None:
    """Ten requests by one user."""
    user = choices.choice(users)
    repository = f"/repos/works/project{choices.randrange(REPOSITORIES)}"
    issue = f"{repository}/issues/{choices.randint(1, ISSUES)}"
    for path in ("/user", "/user/repos?limit=3", "/notifications?limit=3", repository, f"{repository}/labels",
                 f"{repository}/issues?limit=5&page={choices.randint(1, 3)}", issue, f"{issue}/comments"):
        user.call(path)
    user.call(f"{issue}/comments", "POST", body=f"It happened {choices.randint(1, 1000)} times.")
    user.call(issue, "PATCH", title=f"issue of priority {choices.randint(1, 1000)}")


class Gitea(Application):
    warm_up = 15
    rounds = 4  # each sends hundreds of statements

    def obstacle(self) -> str | None:
        return process.missing("gitea")

    @contextmanager
    def opened(self, server: Server) -> Iterator[Callable[[Random], None]]:
        port = free_port()
        gitea, environment = _configured(server, port)
        with serving([*gitea, "web"], environment, port) as browser:
            users = [User(browser, token) for token in (_home(server) / "tokens").read_text().splitlines()]
            yield lambda choices: _round(users, choices)
