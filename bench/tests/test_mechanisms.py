"""The table with a row for each mechanism."""

import re
import unittest
from unittest import mock

from context import BENCH
from abreast_bench import report
from abreast_bench.mechanisms import DESIGNED, GROUP, TRIALS, Trial, clause
from abreast_bench.model import Figure
from abreast_bench.results import Row
from abreast_bench.workloads import WORKLOADS


class MechanismsTest(unittest.TestCase):
    def test_each_mechanism_of_the_registry_has_a_row(self):
        registry = (BENCH.parent / "src/include/abreast/registry.h").read_text()
        settings = re.findall(r"(?m)^ABREAST_MECHANISM\((\w+)", registry)
        self.assertTrue(settings)
        self.assertCountEqual([(workload.name, workload.switch) for workload in WORKLOADS if workload.group == GROUP],
                              [(setting, f"abreast.{setting}") for setting in settings])
        self.assertLessEqual(set(DESIGNED), set(settings))

    def test_the_page_has_each_row_and_none_fails_the_rule(self):
        page = BENCH.parent / "doc" / "performance.md"
        if not page.exists():
            self.skipTest("this copy of bench/ has no manual beside it")
        section = page.read_text().partition("<!-- bench: mechanisms -->")[2].partition("<!-- end -->")[0]
        reasons = dict(re.findall(r"(?m)^\| `(\w+)` \|.*\| (.*) \|$", section))
        self.assertCountEqual(reasons, TRIALS)
        self.assertNotIn("none", reasons.values())

    def test_the_clause_follows_from_the_figures(self):
        for setting, ratio, saved, expected in (
            ("malloc_policy", 1, 0, "design"),
            ("hot_pages", 0.1, 0.9, "removes a queue"), ("hot_pages", 0.1, 0.09, "none"),
            ("scan_filter", 0.97, 3, "saves 2%"), ("scan_filter", 0.99, 1, "none"), ("scan_filter", None, 0, "none"),
            ("btree_prefetch", 1.03, -3, "saves 2%"), ("btree_prefetch", 0.9, 10, "none"),
        ):
            with self.subTest(setting=setting, ratio=ratio):
                self.assertEqual(clause(setting, ratio, saved), expected)

    def test_a_count_is_taken_once_from_each_build_and_a_timed_figure_every_time(self):
        for noisy, expected in ((False, [1, 2, 1]), (True, [1, 2, 3])):
            measure = mock.Mock(noisy=noisy)
            measure.take.side_effect = [[Figure("first", n), Figure("second", 0)] for n in (1, 2, 3)]
            trial = Trial("load", measure)
            self.assertEqual([figure.value for build in ("on", "off", "on")
                              for figure in trial.take(mock.Mock(build=build, sizes=None))], expected)

    def test_the_run_prints_them_apart(self):
        text = report.table([Row("hot_pages", "conflicts", "lines", abreast=[0], others={"off": [2]}),
                             Row("scan_filter", "instructions", "instructions", skipped="no valgrind"),
                             Row("hot-row", "conflicts", "lines", stock=[4], abreast=[1])])
        others, alone = (re.sub(" +", " ", part).splitlines() for part in text.split("\n\n"))
        self.assertEqual(others[1:], ["hot-row", " lines 4 1 0.250"])
        self.assertEqual(alone[1:], ["hot_pages hot-row lines 2 0 0.00 removes a queue",
                                     "scan_filter read-small-table skipped, no valgrind"])
