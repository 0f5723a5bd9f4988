"""Abreast, built from a clone of the last commit and from "make dist", runs when its source is gone."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parents[3]
SERVER: dict[str, Any] = {"user": os.environ["ABREAST_USER"]} if os.geteuid() == 0 else {}
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in ("MAKELEVEL", "MFLAGS")}


class SourceTest(unittest.TestCase):
    top: Path

    @classmethod
    def setUpClass(cls) -> None:
        # Both builds have the same paths, so that ccache can serve the second.
        cls.top = Path(tempfile.mkdtemp(prefix="abreast-", dir="/tmp"))
        cls.addClassCleanup(shutil.rmtree, cls.top)
        cls.top.chmod(0o1777)

    def succeeds(self, script: str, cwd: Path | None = None, **account: Any) -> str:
        done = subprocess.run(["sh", "-ec", script], cwd=cwd or self.top, env=ENVIRONMENT, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **account)
        self.assertEqual(done.returncode, 0, f"{script}\n{done.stdout}")
        return str(done.stdout).strip()

    def installs_and_runs(self, fetch: str) -> None:
        self.addCleanup(self.succeeds, "rm -rf source installed data")
        self.succeeds(fetch)
        self.succeeds(f"./configure --enable-debug --prefix={self.top}/installed; make; make install",
                      self.top / "source")
        shutil.rmtree(self.top / "source")

        output = self.succeeds(f"""
            export PATH={self.top}/installed/bin:/usr/bin:/bin PGHOST={self.top}/data
            export PGDATABASE=postgres HOME=/nonexistent
            initdb --no-sync --no-locale -D data -c listen_addresses= -c unix_socket_directories=$PGHOST
            trap 'pg_ctl -s -D data stop' EXIT
            pg_ctl -D data -l data/log -t 300 start
            pgbench -i -q
            pgbench -S -M prepared -c 2 -t 500
            psql -XAtq -c 'CREATE EXTENSION abreast' -c 'SELECT version(), hits > 900 FROM abreast_executor_reuse'
            """, **SERVER)
        self.assertIn("number of transactions actually processed: 1000/1000", output)
        self.assertRegex(output, r"\nPostgreSQL 18\.\d+ \(Abreast [\d.]+\) .*\|t$")

    def test_clone(self) -> None:
        self.installs_and_runs(f"git clone --quiet '{SOURCE.as_uri()}' source")

    def test_tarball(self) -> None:
        tarball = self.succeeds("make -s dist", SOURCE).splitlines()[-1]
        self.installs_and_runs(f"mkdir source; tar -xzf '{tarball}' -C source --strip-components=1")
