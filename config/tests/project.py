"""A copy of the build scripts, pinned to a tiny stand-in for PostgreSQL."""

import hashlib
import io
import os
import shutil
import subprocess
import tarfile
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
ALPHA = "".join(f"line {n}\n" for n in range(1, 41))

CONFIGURE = """#!/bin/sh
PACKAGE_VERSION='%s'
case "$*" in *--with-nothing*) echo "configure: error: nothing is missing" >&2; exit 1;; esac
printf '%%s\\n' "$@" >arguments
printf 'world-bin:\\n\\t@echo built at level $(MAKELEVEL)\\n' >GNUmakefile
"""


def make_tarball(path, version="18.6", alpha=ALPHA, more=()):
    files = {"configure": CONFIGURE % version, "src/alpha.c": alpha, "src/beta.c": "{\nx\n}\n" * 5, **dict(more)}
    with tarfile.open(path, "w:bz2") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"postgresql-{version}/{name}")
            entry.size, entry.mode = len(text), 0o755 if name == "configure" else 0o644
            tar.addfile(entry, io.BytesIO(text.encode()))
    return hashlib.sha256(path.read_bytes()).hexdigest()


class ProjectCase(unittest.TestCase):
    def setUp(self):
        self.top = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.top)
        self.top.chmod(0o755)
        self.repo, self.cache, self.bin = self.top / "repo", self.top / "cache", self.top / "bin"
        shutil.copytree(SOURCE / "config", self.repo / "config", ignore=shutil.ignore_patterns("tests"))
        for name in ("configure", "Makefile", "GNUmakefile.in"):
            shutil.copy(SOURCE / name, self.repo)
        for folder in (self.repo / "patches", self.repo / "src", self.repo / "build", self.cache, self.bin):
            folder.mkdir()
        self.tree = self.repo / "build/tree"
        self.tarball = self.cache / "postgresql-18.6.tar.bz2"
        self.pin("18.6", make_tarball(self.tarball))

        # No test reaches a network.
        self.program("apt-get", "exit 100")
        self.program("curl", "exit 6")
        self.env = {"PATH": f"{self.bin}:/usr/bin:/bin:{os.environ['PATH']}", "HOME": str(self.top),
                    "ABREAST_CACHE": str(self.cache), "ABREAST_NO_PACKAGES": "1"}

    def pin(self, version, sha256):
        (self.repo / "config/upstream.conf").write_text(f"upstream_version={version}\nupstream_sha256={sha256}\n")

    def program(self, name, script):
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def _run(self, command, cwd):
        return subprocess.run(command, shell=True, cwd=cwd or self.repo, env=self.env, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def succeeds(self, command, cwd=None):
        done = self._run(command, cwd)
        self.assertEqual(done.returncode, 0, done.stdout)
        return done.stdout

    def fails(self, command, message):
        done = self._run(command, None)
        self.assertNotEqual(done.returncode, 0, done.stdout)
        self.assertRegex(done.stdout, message)
        self.assertEqual(done.stdout.count("abreast: error:"), 1, done.stdout)

    def edit(self, path, old, new):
        text = path.read_text()
        self.assertIn(old, text)
        path.write_text(text.replace(old, new, 1))
