"""Option checking, and the defaults."""

import tempfile
import unittest
from pathlib import Path
from unittest import mock

from context import BENCH
from abreast_bench import arguments, options, process
from abreast_bench.machine import Machine
from abreast_bench.mechanisms import OWN_LOADS, TRIALS
from abreast_bench.process import BenchError
from abreast_bench.workloads import MEASURE_NAMES, WORKLOADS
from abreast_bench.workspace import can_hold_socket

SMALL = Machine(cores=2, memory_mb=4096)
LARGE = Machine(cores=96, memory_mb=512 * 1024)


class OptionsTest(unittest.TestCase):
    def setUp(self) -> None:
        self.bindir = self.enterContext(tempfile.TemporaryDirectory())
        for program in arguments.PROGRAMS:
            Path(self.bindir, program).symlink_to("/bin/true")

    def parse(self, *argv: str, machine: Machine = SMALL) -> options.Options:
        parsed = options.parse(["--stock", self.bindir, "--abreast", self.bindir, "--output", "out", *argv], machine)
        assert parsed
        return parsed

    def test_bad_input_is_named(self) -> None:
        for argv, message in (
            (["--pairs", "0"], '--pairs: "0" is not a whole number'),
            (["--clients", "1,x"], '--clients: "x" is not a whole number'),
            (["--clients", ","], "the list is empty"),
            (["--workloads", "selct"], 'no workload "selct"; choose from select-prepared'),
            (["--measures", "speed"], 'no measure "speed"'),
            (["--workloads", "pipeline", "--measures", "growth"], "none of these workloads"),
            (["--set", "work_mem"], "NAME=VALUE"),
            (["--abreast-set", "Listen_Addresses=*"], "cannot be changed"),
            (["--stock", self.bindir + "/none"], "holds no postgres"),
        ):
            with self.subTest(argv), self.assertRaisesRegex(BenchError, message):
                self.parse(*argv)

    def test_only_the_list_needs_no_builds(self) -> None:
        self.assertIsNone(options.parse(["--list"], SMALL))
        with self.assertRaisesRegex(BenchError, "missing --stock, --abreast, --output"):
            options.parse([], SMALL)

    def test_plan_holds_what_was_chosen(self) -> None:
        plan = self.parse("--workloads", "read-write,pipeline,select-simple", "--measures", "instructions").plan
        self.assertEqual([(workload.name, measure.name) for workload, measure in plan],
                         [("read-write", "instructions"), ("select-simple", "instructions")])

    def test_a_group_stands_for_its_workloads(self) -> None:
        plan = self.parse("--workloads", "shop-prepared,shop", "--measures", "levels").plan
        self.assertEqual([workload.name for workload, _ in plan], ["shop-prepared", "shop-simple"])

    def test_slow_workloads_run_only_on_request(self) -> None:
        self.assertNotIn("many-tables", [workload.name for workload, _ in self.parse().plan])
        self.assertIn("many-tables", [workload.name for workload, _ in self.parse("--workloads", "all").plan])

    def test_slow_measures_run_only_on_request(self) -> None:
        for argv, taken in (("", False), ("--workloads evicting-uniform", True), ("--measures conflicts-large", True)):
            plan = self.parse(*argv.split()).plan
            self.assertEqual("conflicts-large" in [measure.name for _, measure in plan], taken)

    def test_settings_reach_the_right_side(self) -> None:
        parsed = self.parse("--abreast-set", "work_mem=8MB", "--set", "work_mem=1MB",
                            "--set", "shared_preload_libraries=auto_explain", "--pg-stat-statements")
        preload = {"shared_preload_libraries": "auto_explain,pg_stat_statements"}
        self.assertEqual(parsed.stock.settings, preload | {"work_mem": "1MB"})
        self.assertEqual(parsed.abreast.settings, preload | {"work_mem": "8MB"})

    def test_defaults_grow_with_the_machine(self) -> None:
        small, large = self.parse().sizes, self.parse(machine=LARGE).sizes
        self.assertEqual((small.clients, small.scale, small.duration), ((1, 2, 8), 10, 2))
        self.assertEqual((large.clients, large.scale, large.count_scale), ((1, 4, 16, 48, 64, 96, 384), 480, 10))
        self.assertEqual(Machine(cores=96, memory_mb=8192).default_scale(), 64)


class GuardsTest(unittest.TestCase):
    def test_root_is_refused(self) -> None:
        with mock.patch("os.geteuid", return_value=0), self.assertRaisesRegex(BenchError, "root"):
            process.refuse_root()

    def test_socket_path_fits_in_107_bytes(self) -> None:
        room = 107 - len("//.s.PGSQL.5432")
        self.assertTrue(can_hold_socket(Path("/" + "a" * room)))
        self.assertFalse(can_hold_socket(Path("/" + "a" * (room + 1))))
        self.assertFalse(can_hold_socket(Path("/" + "é" * room)))
        self.assertFalse(can_hold_socket(Path("/a,b")))

    def test_manual_names_every_workload_and_measure(self) -> None:
        manual = BENCH.parent / "doc" / "benchmark.md"
        if not manual.exists():
            self.skipTest("this copy of bench/ has no manual beside it")
        for name in (*(workload.name for workload in (*WORKLOADS, *OWN_LOADS) if workload.name not in TRIALS),
                     *MEASURE_NAMES):
            self.assertIn(f"| `{name}` |", manual.read_text())
