"""A small Debian system that boots its own systemd, with no network."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive", "LANG": "C.UTF-8"}

# A recent systemd boots only with version 2 of control groups.
UNIFIED = {"SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"}


class Container:
    def __init__(self, template, root, shared):
        """Copy the template to root. Each shared folder, given as PATH or PATH:INSIDE, appears there read-only."""
        self.root = root
        self._changes = Path(f"{root}.changes")
        self.remove()
        for folder in (root, self._changes / "upper", self._changes / "work"):
            folder.mkdir(parents=True)
        # An overlay saves copying a gigabyte for each test, but not every file system can bear one.
        layers = f"lowerdir={template},upperdir={self._changes}/upper,workdir={self._changes}/work"
        if subprocess.run(["mount", "-t", "overlay", "-o", layers, "overlay", root], capture_output=True).returncode:
            subprocess.run(["cp", "-aT", template, root], check=True)
        self._nspawn = ["systemd-nspawn", "--quiet", "--register=no", "--keep-unit", "--link-journal=no",
                        f"--directory={root}", *(f"--bind-ro={folder}" for folder in shared)]
        self._booted = None

    def remove(self):
        if os.path.ismount(self.root):
            subprocess.run(["umount", self.root], check=True)
        for folder in (self.root, self._changes):
            shutil.rmtree(folder, ignore_errors=True)

    def _init(self):
        children = Path(f"/proc/{self._booted.pid}/task/{self._booted.pid}/children").read_text().split()
        return next((int(pid) for pid in children if Path(f"/proc/{pid}/comm").read_text() == "systemd\n"), None)

    def run(self, script):
        """Run a shell script as root. Until the system is booted, it can reach the package mirror."""
        if self._booted:
            enter = ["nsenter", f"--target={self._init()}", "--all", "--root", "--wd"]
        else:
            enter = [*self._nspawn, "--pipe", "--as-pid2", *(f"--setenv={n}={v}" for n, v in ENVIRONMENT.items())]
        return subprocess.run([*enter, "timeout", "900", "sh", "-ec", script], env=ENVIRONMENT, text=True,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def boot(self):
        with open(f"{self.root}.log", "a") as log:
            self._booted = subprocess.Popen([*self._nspawn, "--boot", "--private-network", "--console=read-only"],
                                            env=os.environ | UNIFIED, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        deadline = time.monotonic() + 300
        while self._booted.poll() is None and time.monotonic() < deadline:
            if self._init() and self.run("systemctl is-system-running").stdout.strip() in ("running", "degraded"):
                return
            time.sleep(0.5)
        raise RuntimeError(f"the container did not boot; see {self.root}.log")

    def halt(self):
        if self._booted and self._booted.poll() is None:
            os.kill(self._booted.pid, signal.SIGTERM)
            self._booted.wait()
        self._booted = None
