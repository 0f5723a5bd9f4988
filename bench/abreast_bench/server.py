"""One server on one data directory, which listens on a private Unix socket."""

import re
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from . import process
from .pgbench import Load, Run, parse_tps
from .process import BenchError, Command

PORT = 5432  # only names the socket
LOG_LINES_SHOWN = 10

# Neither the disk nor a background job should decide a figure, unless the load's point is writing.
BASE_SETTINGS = {"autovacuum": "off", "fsync": "off", "synchronous_commit": "off",
                 "checkpoint_timeout": "1d", "max_wal_size": "8GB"}

PARKING = "abreast.parked_backends"
# The benchmark's own sessions end with this, so that no process of theirs parks, and serves a session that is
# measured as new. It returns no row.
FAREWELL = "SELECT WHERE pg_backend_pid() = 0"


def setting_arguments(settings: Mapping[str, str]) -> list[str]:
    return [word for name, value in settings.items() for word in ("-c", f"{name}={value}")]


@dataclass(frozen=True)
class Build:
    """An installation under test, and the settings that the user gave it."""

    name: str
    bindir: Path
    settings: Mapping[str, str] = field(default_factory=dict)

    def config(self, item: str) -> str:
        return process.run(self.bindir / "pg_config", f"--{item}").strip()

    def without(self, switch: str) -> "Build | None":
        """The same with one mechanism off, as its all_off.conf says, or None if it has no such mechanism."""
        path = Path(self.config("sharedir"), "all_off.conf")
        off = re.search(rf"^{re.escape(switch)} = (\S+)", path.read_text() if path.exists() else "", re.MULTILINE)
        if not off:
            return None
        return Build(f"{self.name} with {switch} = {off[1]}", self.bindir, {**self.settings, switch: off[1]})

    @property
    def parks(self) -> bool:
        """Whether a backend may outlive its session."""
        off = self.without(PARKING)
        return off is not None and off.settings != self.settings

    def preloading(self, library: str) -> "Build":
        libraries = self.settings.get("shared_preload_libraries", "")
        if library not in libraries:
            libraries = f"{libraries},{library}".lstrip(",")
        return replace(self, settings={**self.settings, "shared_preload_libraries": libraries})


@dataclass(frozen=True)
class Server:
    build: Build
    client_bindir: Path  # the same pgbench and psql drive every build
    data: Path
    scale: int
    settings: Mapping[str, str]
    socket_folder: Path
    scratch: Path  # for this server's log, scripts and traces
    port: int = PORT
    listen: str = ""  # an address to listen on as well
    durable: bool = False  # if so, it has PostgreSQL's defaults in place of BASE_SETTINGS

    @contextmanager
    def running(self, under: Command = (), environment: Mapping[str, str] | None = None) -> Iterator["Server"]:
        """Run the server for the length of the block, perhaps under a program such as strace."""
        settings = {**({} if self.durable else BASE_SETTINGS), **self.settings, **self.build.settings,
                    "listen_addresses": self.listen, "port": str(self.port), "log_line_prefix": "[%p] ",
                    "unix_socket_directories": f'"{self.socket_folder}"'}
        command = [*under, self.build.bindir / "postgres", "-D", self.data, *setting_arguments(settings)]
        with self.log.open("w") as log:
            child = subprocess.Popen([str(word) for word in command], cwd=self.scratch, text=True,
                                     env=process.clean_environment() | dict(environment or {}),
                                     stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        try:
            process.wait_until(lambda: self._is_ready(child), "the server to start")
            yield self
            process.signal_group(child, signal.SIGINT)  # a clean shutdown, since the data may be used again
            process.wait_until(lambda: child.poll() is not None, "the server to stop")
        except BenchError as error:
            tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:])
            raise BenchError(f"{error}\nThe log of {self.build.name} ends:\n{tail}") from error
        finally:
            self._stop_at_once(child)

    @staticmethod
    def _stop_at_once(child: "subprocess.Popen[str]") -> None:
        with process.uninterrupted():
            process.signal_group(child, signal.SIGQUIT)
            try:
                child.wait(timeout=20)
            except subprocess.TimeoutExpired:
                process.signal_group(child, signal.SIGKILL)
                child.wait()

    def _is_ready(self, child: "subprocess.Popen[str]") -> bool:
        if child.poll() is not None:
            raise BenchError("the server did not start")
        try:
            return (self.data / "postmaster.pid").read_text().split()[-1:] == ["ready"]
        except FileNotFoundError:
            return False

    @property
    def writable(self) -> "Server":
        """Where to send a load that writes."""
        return self

    @property
    def owner(self) -> str:
        """The superuser that initdb made."""
        return self.data.owner()

    @property
    def log(self) -> Path:
        return self.scratch / "server.log"

    @property
    def socket(self) -> Path:
        return self.socket_folder / f".s.PGSQL.{self.port}"

    @property
    def postmaster(self) -> int:
        return int((self.data / "postmaster.pid").read_text().split()[0])

    @property
    def client_environment(self) -> dict[str, str]:
        return {"PGHOST": str(self.socket_folder), "PGPORT": str(self.port), "PGDATABASE": "postgres"}

    def sql(self, *statements: str) -> str:
        """Run statements, each in a transaction of its own, on one new connection; return their rows."""
        commands = [f"--command={statement}" for statement in (*statements, FAREWELL)]
        return process.run(self.client_bindir / "psql", "-XAtq", "--set=ON_ERROR_STOP=1", *commands,
                           environment=self.client_environment).strip()

    def prewarm(self) -> None:
        """Read every user table and index into the pool."""
        self.sql("SELECT sum(pg_prewarm(oid)) FROM pg_class "
                 "WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')")

    def memory_detail(self) -> dict[str, object]:
        """What a timed figure records of the running server: whether it got reserved huge pages."""
        return {"huge_pages": self.sql("SHOW huge_pages_status") == "on"}

    def await_idle(self, others: int = 0) -> None:
        """Wait until the clients' sessions, but for so many, have ended, and so have reported their statistics."""
        query = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
        process.wait_until(lambda: self.sql(query) == str(1 + others), "sessions to end")

    def pgbench_command(self, load: Load, run: Run) -> Command:
        scale = [] if load.builtin else [f"--scale={self.scale}"]
        return [self.client_bindir / "pgbench", "--no-vacuum", *scale, *load.arguments(self.scratch), *run.arguments()]

    def pgbench(self, load: Load, run: Run) -> float:
        """Send a load, and return its transactions a second."""
        return parse_tps(process.run(*self.pgbench_command(load, run), environment=self.client_environment))

    def pgbench_backend(self, load: Load, transactions: int) -> int:
        """Send a load from one client; return the process id of its backend, once that has ended. It must not park."""
        environment = self.client_environment | {"PGOPTIONS": "-c log_connections=setup_durations"}
        process.run(*self.pgbench_command(load, Run(transactions=transactions)), environment=environment)
        log = self.log.read_text(errors="replace")
        pids = re.findall(r"^\[(\d+)\] LOG:  connection ready", log, re.MULTILINE)
        if not pids:
            raise BenchError("the server did not log pgbench's connection")
        process.wait_until(lambda: not Path("/proc", pids[-1]).exists(), "the backend to end")
        return int(pids[-1])
