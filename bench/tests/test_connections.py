"""The loads that connect for each request, and the meters that count all of a server's processes."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import context  # noqa: F401
from abreast_bench import callgrind, connections
from abreast_bench.client import Login
from abreast_bench.family import Family
from abreast_bench.mediawiki import hidden_fields
from abreast_bench.model import Turn
from abreast_bench.process import BenchError
from abreast_bench.server import PARKING, Build, Server
from abreast_bench.whole_server import arrivals_note
from abreast_bench.windows import Window

NO_PROCESS = 2**31 - 1

# For each line of input, it or a child uses a tenth of a second. A child that is to live on then reads to the end.
PARENT = """
import os, sys, time

def work():
    end = time.process_time() + 0.1
    while time.process_time() < end:
        pass
    print(flush=True)

while line := sys.stdin.readline():
    if line == "parent\\n":
        work()
    elif os.fork():
        os.wait()
    else:
        work()
        if line == "live\\n":
            sys.stdin.read()
        os._exit(0)
"""


class FolderTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))


@unittest.skipUnless(Path("/proc/self/schedstat").exists(), "it needs Linux's schedstat")
class FamilyTest(unittest.TestCase):
    def test_the_time_of_the_parent_the_living_and_the_dead_counts(self):
        with subprocess.Popen([sys.executable, "-c", PARENT], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              text=True) as parent:
            family = Family(parent.pid)
            for fate, members in (("parent", 1), ("die", 1), ("live", 2)):
                family.await_sleep()
                before = family.nanoseconds()
                print(fate, file=parent.stdin, flush=True)
                parent.stdout.readline()
                family.await_sleep()
                self.assertEqual(len(family.states()), members)
                self.assertGreaterEqual(family.nanoseconds() - before, 80_000_000)  # less two ticks


class CountsTest(FolderTest):
    @unittest.skipUnless(Path("/proc/self").exists(), "it needs Linux")
    def test_the_last_profile_counts_only_when_its_process_has_gone(self):
        living, dead = os.getpid(), NO_PROCESS
        for name in (f"{living}", f"{living}.1", f"{dead}", f"{dead}.7"):
            (self.folder / f"callgrind.{name}").touch()
        self.assertEqual({path.name.removeprefix("callgrind."): pid
                          for path, pid in callgrind.profiles(self.folder).items()},
                         {f"{living}.1": living, f"{dead}": dead, f"{dead}.7": dead})

    def test_the_note_has_the_commonest_counters_for_each_connection(self):
        self.assertEqual(arrivals_note(Counter(handed_back=50, reused=200), Window(count=200)),
                         "reused 1.00, handed_back 0.25")

    def test_only_a_build_with_the_mechanism_on_parks(self):
        with mock.patch.object(Build, "config", return_value=self.folder):
            build = Build("b", self.folder, {"work_mem": "1MB"})
            turn = Turn(None, build, None, None)
            self.assertFalse(build.parks)
            self.assertEqual(turn.without_parking(), turn)
            (self.folder / "all_off.conf").write_text(f"{PARKING} = 0\n")
            self.assertTrue(build.parks)
            self.assertFalse(turn.without_parking().build.parks)
            self.assertEqual(turn.without_parking().build, Build("b", self.folder, {"work_mem": "1MB", PARKING: "0"}))


class LoadsTest(FolderTest):
    @unittest.skipUnless(Path("/proc/self").exists(), "it needs Linux")
    def test_logins_take_turns_and_the_other_login_stays_outside_the_windows(self):
        events = []

        @contextmanager
        def connect(server, login):
            events.append(login.role)
            yield mock.Mock(pid=parked)

        @contextmanager
        def meter(window):
            events.append("(")
            yield
            events.append(f"){window.count}")

        visits = connections.LocalVisits(logins=[Login("a"), Login("b")], warm_up=2, connections=4, beside_parked=True)
        self.enterContext(mock.patch.object(connections, "connect", connect))
        parked = os.getpid()
        visits.run(mock.Mock(), None, meter)
        self.assertRegex("".join(events), rf"^ab\(abab\)4({connections.OTHER_ROLE})+\(abab\)4$")
        parked = NO_PROCESS
        with self.assertRaisesRegex(BenchError, "did not last"):
            visits.run(mock.Mock(), None, meter)

    @unittest.skipUnless(shutil.which("openssl"), "it needs openssl")
    def test_tls_has_one_rule_and_is_required(self):
        plain = Server(Build("b", self.folder), self.folder, self.folder, 1, {}, self.folder, self.folder)
        server = connections.TcpVisits(rule="hostssl d r", tls=True).adapt(plain)
        self.assertEqual(Path(server.settings["hba_file"]).read_text().splitlines()[1:],
                         ["hostssl d r 127.0.0.1/32 scram-sha-256"])
        self.assertIn("PRIVATE KEY", Path(server.settings["ssl_key_file"]).read_text())
        self.assertEqual([server.client_environment[name] for name in ("PGSSLMODE", "PGUSER")],
                         ["require", connections.ROLE])

    def test_the_hidden_fields_of_a_form(self):
        form = """<input type="hidden" value="a+\\" name="token"/><input name='b' type='hidden'><input name="seen">"""
        self.assertEqual(hidden_fields(form), {"token": "a+\\", "b": ""})
