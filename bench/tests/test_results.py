"""Turns, ratios, their spread, and the table."""

import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from unittest import mock

import context  # noqa: F401
from abreast_bench import report, runner
from abreast_bench.conflict_measures import Conflicts
from abreast_bench.measures import SystemCalls
from abreast_bench.meters import Instructions
from abreast_bench.model import Figure, Measure, Sizes, Turn
from abreast_bench.options import Options
from abreast_bench.results import Row, median_bounds
from abreast_bench.server import Build
from abreast_bench.workloads import WORKLOADS


class TurnNumber(Measure):
    """Its figure is the number of the turn."""

    name = "turn"
    noisy = True
    turns = 0

    def take(self, turn: Turn) -> list[Figure]:
        self.turns += 1
        return [Figure("turn", self.turns, detail=dict(turn.build.settings))]


def measure(*measures: Measure, earlier: tuple[Row, ...] = (), previous: Build | None = None,
            switch: str = "") -> list[Row]:
    workload = replace(WORKLOADS[0], switch=switch)
    options = Options(Build("stock", Path()), Build("Abreast", Path()), Path(), None,
                      Sizes((1,), False, 1, 1, 1, pairs=3), [(workload, each) for each in measures], previous=previous)
    return list(runner.measure_all(options, mock.Mock(), mock.Mock(), earlier))


class ResultsTest(unittest.TestCase):
    def test_order_alternates(self) -> None:
        (row,) = measure(TurnNumber())
        self.assertEqual((row.stock, row.abreast), ([1, 4, 5], [2, 3, 6]))

    def test_the_previous_build_takes_turns_at_throughput_alone(self) -> None:
        timed = TurnNumber()
        timed.name = "throughput"
        row, other = measure(timed, TurnNumber(), previous=Build("previous", Path()))
        self.assertEqual((row.stock, row.abreast, row.others), ([1, 6, 7], [2, 5, 8], {"previous": [3, 4, 9]}))
        self.assertEqual(other.others, {})
        self.assertRegex(report.table([row]), r"against the previous build +4 +5 +0.889 +0.67 to 1.25")

    def test_a_switch_compares_abreast_with_itself(self) -> None:
        folder = self.enterContext(tempfile.TemporaryDirectory())
        Path(folder, "all_off.conf").write_text("# comment\nabreast.pages_more = 1\nabreast.pages = 0\n")
        with mock.patch.object(Build, "config", return_value=folder):
            (row,), (lacking,) = (measure(TurnNumber(), switch=name) for name in ("abreast.pages", "abreast.page"))
        self.assertEqual((row.stock, row.others, row.abreast), ([], {"off": [1, 4, 5]}, [2, 3, 6]))
        self.assertEqual(row.detail, {"off": {"abreast.pages": "0"}})
        self.assertIn("has no abreast.page", lacking.skipped)

    def test_a_difference_is_noted(self) -> None:
        size = TurnNumber()
        size.noisy, size.difference = False, True
        self.assertEqual(measure(size)[0].note, "Abreast adds 1.0")

    def test_earlier_counts_save_stocks_turn_unless_noisy(self) -> None:
        earlier = (Row(WORKLOADS[0].name, "turn", "turn", stock=[70], abreast=[80]),)
        self.assertEqual(measure(TurnNumber(), earlier=earlier)[0].stock, [1, 4, 5])
        exact = TurnNumber()
        exact.noisy = False
        (row,) = measure(exact, earlier=earlier)
        self.assertEqual((row.stock, row.abreast), ([70], [1]))

    def test_missing_instrument_skips_its_row(self) -> None:
        with mock.patch("shutil.which", return_value=None), mock.patch("platform.machine", return_value="aarch64"):
            table = report.table(measure(Instructions(), SystemCalls(), Conflicts()))
        for reason in ("valgrind is not installed", "strace is not installed", "tracing needs Linux on x86-64"):
            self.assertIn(f"skipped, {reason}", table)

    def test_ratio_is_the_median_over_pairs(self) -> None:
        row = Row("w", "m", "label", stock=[100, 200, 400], abreast=[900, 100, 800])
        self.assertEqual((row.ratio, row.spread), (2, (0.5, 9)))

    def test_many_pairs_bound_the_median(self) -> None:
        self.assertEqual([median_bounds(list(range(count, 0, -1))) for count in (0, 7, 8, 12)],
                         [None, None, (2, 7), (3, 10)])
        row = Row("w", "m", "label", stock=[1] * 8, abreast=list(range(1, 9)), others={"previous": [2] * 8})
        self.assertRegex(report.table([row]), r"median is 2 to 7, and the ratio's 2.000 to 7.000\n"
                                              r" +against the previous .*\n.* the ratio's 1.000 to 3.500")

    def test_no_ratio_to_zero(self) -> None:
        self.assertIsNone(Row("w", "m", "label", stock=[0], abreast=[3]).ratio)
        self.assertEqual(Row("w", "m", "label", stock=[3], abreast=[0]).ratio, 0)

    def test_table(self) -> None:
        rows = [Row("reads", "m", "speed", stock=[1000, 2000], abreast=[2000, 6000]),
                Row("reads", "m", "calls", stock=[2], abreast=[0]),
                Row("writes", "m", "spare", stock=[0], abreast=[0.03125])]
        self.assertEqual(report.table(rows).splitlines(), [
            "measure  stock  Abreast  ratio        spread",
            "reads",
            "  speed  1,500    4,000  2.500  2.00 to 3.00",
            "  calls      2        0  0.000",
            "writes",
            "  spare      0   0.0312      -",
        ])
