"""Mixed scripts, the server on loopback, the parts of the page, and what the tools of the newer measures print."""

import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from context import BENCH
from abreast_bench import options
from abreast_bench.conflict_trace import Span
from abreast_bench.loopback import Loopback
from abreast_bench.mechanisms import TRIALS
from abreast_bench.pgbench import mixed
from abreast_bench.server import Build, Server
from abreast_bench.tool_output import parse_addr2line, parse_shared_mappings


class LoadsTest(unittest.TestCase):
    def test_weights_add_up(self):
        self.assertEqual(mixed([(95, "A;\n"), (5, "B;\n")]).splitlines(), [
            r"\set choice random(1, 100)", r"\if :choice <= 95", "A;", r"\elif :choice <= 100", "B;", r"\endif"])

    def test_only_the_second_run_is_traced(self):
        first, second = Span(500, 20).runs
        self.assertLess(first.transactions, 500)
        self.assertGreater(second.transactions, 520)
        self.assertEqual(Span(500, 20).sent, 2 * (first.transactions + second.transactions))

    def test_tcp_is_on_loopback_and_needs_a_password(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        plain = Server(Build("b", folder), folder, folder, 1, {}, folder, folder)
        server = Loopback.of(plain)
        self.assertEqual((plain.listen, server.local.listen), ("", "127.0.0.1"))
        self.assertEqual(server.client_environment["PGHOST"], "127.0.0.1")
        self.assertEqual(server.local.client_environment["PGHOST"], str(folder))
        rules = [line.split() for line in Path(server.local.settings["hba_file"]).read_text().splitlines()]
        self.assertEqual([rule[-1] for rule in rules if rule[0] != "local"], ["scram-sha-256"])
        self.assertNotEqual(server.password, Loopback.of(plain).password)

    def test_an_atomic_primitive_is_named_by_its_caller(self):
        output = "0x00a\npg_atomic_add\na.h:1\nPin\nb.c:2\nRead\nb.c:9\n0x00b\ntas\nc.h:3\n"
        self.assertEqual(parse_addr2line(output), {10: "Pin", 11: "tas"})
        self.assertEqual(parse_addr2line(""), {})

    def test_a_segment_counts_once_wherever_it_is_mapped(self):
        one = "1000-3000 rw-s 00000000 00:01 7 /dev/zero (deleted)\n3000-9000 rw-p 00000000 00:00 0\n"
        two = "5000-7000 rw-s 00000000 00:01 7 /dev/zero (deleted)\n8000-9000 rw-s 00000000 00:1a 9 /dev/shm/a\n"
        self.assertEqual(sum((parse_shared_mappings(one) | parse_shared_mappings(two)).values()), 0x3000)

    def test_each_part_of_the_page_is_documented_and_measures_all_it_names(self):
        script, manual = BENCH.parent / "config" / "bench", BENCH.parent / "doc" / "benchmark.md"
        if not (script.exists() and manual.exists()):
            self.skipTest("this copy of bench/ has no project around it")
        calls = re.findall(r"^part .*", script.read_text().replace("\\\n", ""), re.MULTILINE)
        lister = 'part() { echo "$1" "$3" "${@:4}"; }'
        parts = subprocess.check_output(["bash", "-c", "\n".join([lister, *calls])], text=True).splitlines()
        self.assertTrue(parts)
        taken = set()
        for name, measures, *workloads in map(str.split, parts):
            self.assertIn(f"| `{name}` |", manual.read_text())
            for workload in workloads if measures != "all" else ():
                plan = options._plan([workload], measures.split(","))
                self.assertTrue(plan)
                taken |= {each.name for each, _ in plan}
        self.assertEqual(TRIALS.keys() - taken, set())
