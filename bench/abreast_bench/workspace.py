"""The temporary folder that holds every cluster and is removed whatever happens, and the data kept between runs."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from . import process
from .datasets import Dataset
from .process import BenchError
from .server import PORT, Build, Server, setting_arguments

PREFIX = "abreast-bench-"
KEPT = "abreast-bench.data"
SOCKET_PATH_LIMIT = 107
# VACUUM can mark pages as visible to all only if the commits that filled them have been flushed.
LOADING_SETTINGS = {"wal_level": "minimal", "max_wal_senders": "0", "max_wal_size": "64MB", "synchronous_commit": "on",
                    "maintenance_work_mem": "256MB", "max_locks_per_transaction": "1024"}


def can_hold_socket(folder: Path) -> bool:
    """Whether the socket's path fits, and holds nothing that libpq or the server reads as a separator."""
    path = os.fsencode(folder / f".s.PGSQL.{PORT}")
    return len(path) <= SOCKET_PATH_LIMIT and b"," not in path and b'"' not in path


def _remove(folder: Path) -> None:
    with process.uninterrupted():
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _private_folder(parent: Path | None) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent)).absolute()
    try:
        yield folder
    finally:
        _remove(folder)


def _copy(source: Path, target: Path) -> None:
    process.run("cp", "-a", "--reflink=auto", source, target)


class Workspace:
    profiles: Path | None = None  # where to keep callgrind's profiles

    def __init__(self, bindir: Path, root: Path, socket_folder: Path, extensions: tuple[str, ...],
                 kept: Path | None = None) -> None:
        self.root = root
        self._kept = kept
        self._loader = Build("the server that loads the data", bindir)
        self._socket_folder = socket_folder
        self._extensions = extensions

    @classmethod
    @contextmanager
    def create(cls, bindir: Path, parent: Path | None = None,
               extensions: tuple[str, ...] = ()) -> Iterator["Workspace"]:
        """bindir supplies the clients and loads the data; every cluster gets the extensions.

        If a parent is given, a copy of each data set stays in it for later runs.
        """
        with ExitStack() as stack:
            root = stack.enter_context(_private_folder(parent))
            socket_folder = root if can_hold_socket(root) else stack.enter_context(_private_folder(Path("/tmp")))
            yield cls(bindir, root, socket_folder, extensions, parent.absolute() / KEPT if parent else None)

    def check_settings(self, build: Build) -> None:
        """Have the build judge the user's settings, without starting a server."""
        folder = self._emptied("turn")
        (folder / "postgresql.conf").touch()
        try:
            process.run(build.bindir / "postgres", "-D", folder, *setting_arguments(build.settings), "-C", "port")
        except BenchError as error:
            reason = str(error).rpartition("FATAL:")[2].strip()
            raise BenchError(f"{build.name} refuses its settings: {reason}") from error

    def server(self, build: Build, dataset: Dataset, scale: int, settings: Mapping[str, str],
               copy: bool = False) -> Server:
        """A server not yet started, on the loaded data or on a fresh copy. It is valid until the next call."""
        data = self._loaded(dataset, scale)
        scratch = self._emptied("turn")
        if copy:
            _copy(data, scratch / "data")
            data = scratch / "data"
        return Server(build, self._loader.bindir, data, scale, settings, self._socket_folder, scratch)

    def _emptied(self, name: str) -> Path:
        _remove(self.root / name)
        (self.root / name).mkdir(mode=0o700)
        return self.root / name

    def _loaded(self, dataset: Dataset, scale: int) -> Path:
        data = self.root / (f"{dataset.name}-{scale}" if dataset.grows_with_scale else dataset.name)
        if data.exists():
            return data
        recipe = (dataset.sql, dataset.version(), self._extensions, self._loader.config("version"))
        kept = self._kept and self._kept / f"{data.name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
        if kept and kept.exists():
            _copy(kept, data)
            return data
        self._load(dataset, scale, data)
        if kept:
            kept.parent.mkdir(exist_ok=True)
            _copy(data, self.root / "new")
            with suppress(OSError):  # another run may have been quicker
                (self.root / "new").rename(kept)
            _remove(self.root / "new")
        return data

    def _load(self, dataset: Dataset, scale: int, data: Path) -> None:
        bindir = self._loader.bindir
        process.run(bindir / "initdb", "--no-sync", "--auth=trust", "--no-locale", "--encoding=UTF8", data)
        server = Server(self._loader, bindir, data, scale, LOADING_SETTINGS, self._socket_folder, self._emptied("turn"))
        with server.running():
            if dataset.pgbench_tables:
                process.run(bindir / "pgbench", "--initialize", "--quiet", "--init-steps=dtgp", f"--scale={scale}",
                            environment=server.client_environment)
            server.sql(*(f"CREATE EXTENSION {name}" for name in self._extensions), dataset.sql)
            if dataset.fill:
                dataset.fill(server)
            server.sql("VACUUM (FREEZE, ANALYZE)")
