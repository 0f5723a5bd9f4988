"""A scratch server, which listens only on a socket in its own folder."""
import contextlib
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from . import wire

# Nothing here bears on the planner or on what the caches serve.  Errors are not logged.
# A slot's first temporary table uses up two oids for its schemas.  With more slots than a suite has sessions, none is
# taken twice, so the oids are the same whether processes are reused or not.
SETTINGS = ("listen_addresses=", "port=5432", "fsync=off", "full_page_writes=off", "autovacuum=off",
            "log_min_messages=log", "log_min_error_statement=panic", "log_checkpoints=off", "max_connections=500")

# With its usual quarantine of 256 MB, AddressSanitizer spends most of a short session in page faults.
SANITIZER = "quarantine_size_mb=16:malloc_context_size=12:allocator_release_to_os_interval_ms=-1"

CRASH = re.compile(r"^.*(?:ERROR: \w+Sanitizer|runtime error:|TRAP:|PANIC:|\) was terminated by signal)", re.M)


def make_template(installation: Path, folder: Path) -> None:
    """Every server starts from a copy of this cluster, and so with the same oids."""
    subprocess.run([installation / "bin/initdb", "--no-sync", "--no-locale", "--encoding=UTF8", "--auth=trust",
                    "--username=postgres", folder], check=True, stdout=subprocess.DEVNULL)
    (folder / "results").mkdir()


class Server:
    def __init__(self, installation: Path, template: Path, folder: Path, own_settings: Sequence[str] = ()) -> None:
        self.folder = folder
        self.log_read = 0
        shutil.copytree(template, folder)
        settings = [f"--{setting}" for setting in (*SETTINGS, *own_settings, "unix_socket_directories=" + str(folder))]
        environment = {**os.environ, "ASAN_OPTIONS": f"{SANITIZER}:{os.environ.get('ASAN_OPTIONS', '')}"}
        with open(folder / "server.log", "ab") as log:
            self.process = subprocess.Popen([installation / "bin/postgres", "-D", folder, *settings], env=environment,
                                            stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def connect(self) -> wire.Connection:
        """A session of our own, as soon as the server has started or recovered."""
        deadline = time.monotonic() + 600
        while True:
            try:
                return wire.Connection(self.folder, wire.startup("postgres"))
            except wire.Refused as refusal:
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"the server is down: {refusal}\n{self.new_log()[-5000:]}") from None
                time.sleep(0.05)

    def new_log(self) -> str:
        with open(self.folder / "server.log", "rb") as log:
            log.seek(self.log_read)
            data = log.read()
        self.log_read += len(data)
        return data.decode(errors="replace")

    def crash_report(self) -> str:
        """What the log says of any crash since the last call, without the sanitizer's map of memory."""
        log = self.new_log()
        if not (crash := CRASH.search(log)):
            return ""
        return re.split(r"Shadow bytes around|.*terminating any other active", log[crash.start():])[0].rstrip()

    def recover(self, connection: wire.Connection, lost: wire.Lost) -> str:
        """Waits until the server is ready again after a session was lost, and returns the reason."""
        if lost.hung:
            with contextlib.suppress(ProcessLookupError):
                os.kill(connection.pid, signal.SIGKILL)
        connection.socket.close()
        # The postmaster refuses sessions from the moment that it has reaped a crashed backend.
        deadline = time.monotonic() + 60
        while Path(f"/proc/{connection.pid}").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        self.connect().close()
        report = self.crash_report()
        return "the statement did not end" if lost.hung else report or "the server ended the session"

    def stop(self) -> None:
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.folder)
