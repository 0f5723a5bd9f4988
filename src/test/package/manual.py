"""Runs the manual's commands in a container."""

import os
import re
import time
import unittest
from pathlib import Path

from container import Container

SOURCE = Path(__file__).resolve().parents[3]
WORK = Path(os.environ["ABREAST_WORK"])


def blocks(page, heading):
    """The blocks of shell commands between a heading and the next."""
    text = (SOURCE / "doc" / page).read_text()
    section = re.search(rf"(?ms)^##+ {re.escape(heading)}\n(.*?)(?=^##+ |\Z)", text)[1]
    return re.findall(r"(?ms)^```sh\n(.*?)^```", section)


class ContainerCase(unittest.TestCase):
    def make_system(self, template, shared):
        self.system = Container(WORK / "obj" / template, WORK / "obj" / f"container-{type(self).__name__}", shared)
        self.addCleanup(self.system.remove)
        self.addCleanup(self.system.halt)

    def reboot(self):
        self.system.halt()
        self.system.boot()

    def succeeds(self, script):
        done = self.system.run(script)
        if done.returncode != 0:
            logs = self.system.run("journalctl --no-pager -n 60 --grep '^(?!.*(pam_unix|COMMAND=))'; "
                                   "tail -n 20 /var/log/postgresql/*.log").stdout
            self.fail(f"{script}\n{done.stdout}\nThe logs end with:\n{logs}")
        return done.stdout.strip()

    def _psql(self, query, port, database):
        # Given a port, Debian's wrapper leaves the socket's folder to psql, and ours would look in /tmp.
        server = f"-h /var/run/postgresql -p {port} -d {database}"
        return f"sudo -u postgres psql -XAtq -v ON_ERROR_STOP=1 {server} <<'END'\n{query}\nEND"

    def sql(self, query, port=5432, database="postgres"):
        return self.succeeds(self._psql(query, port, database))

    def eventually(self, condition, what):
        deadline = time.monotonic() + 300
        while not condition():
            self.assertLess(time.monotonic(), deadline, f"timed out waiting for {what}")
            time.sleep(0.5)

    def wait_for(self, query, answer="t", port=5432, database="postgres"):
        script = self._psql(query, port, database)
        self.eventually(lambda: self.system.run(script).stdout.strip() == answer, f"{query} to give {answer}")

    def side(self, port=5432):
        self.wait_for("SELECT true", port=port)
        return "Abreast" if "Abreast" in self.sql("SELECT version()", port) else "stock"
