"""Writing the page of figures, and reading earlier results."""

import shutil
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from context import BENCH
from abreast_bench import page, report
from abreast_bench.losing import SELDOM
from abreast_bench.meters import level_figure
from abreast_bench.process import BenchError
from abreast_bench.projection import CONFLICTS_LABEL
from abreast_bench.results import Row
from abreast_bench.windows import Window
from abreast_bench.workloads import WORKLOADS

COUNT = Row("select-simple", "instructions", "instructions a transaction", stock=[1000], abreast=[250])


def timed(abreast: float, huge_pages: bool) -> Row:
    return Row("select-simple", "throughput", "transactions a second, 8 clients", 8, [100], [abreast],
               {"stock": {"huge_pages": huge_pages}, "abreast": {"huge_pages": False}})


def run(cpu: str = "Z80", abreast: str = "a", stock: str = "s") -> dict:
    return {"started": "2030-01-02T03:04", "hardware": {"cpu": cpu, "cores": 2, "memory_mb": 2048},
            "abreast": {"version": "A", "sha256": abreast}, "stock": {"version": "S", "sha256": stock, "settings": {}},
            "options": {"count_scale": 10}}


def sections(text: str) -> dict[str, str]:
    return {match[2]: match[0] for match in page.SECTION.finditer(text)}


class FilesTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def results(self, name: str, *rows: Row, **differences: str) -> Path:
        report.write_json(self.folder / name, run(**differences), rows, True)
        return self.folder / name

    def written(self, *argv: object) -> str:
        manual = BENCH.parent / "doc" / "performance.md"
        if not manual.exists():
            self.skipTest("this copy of bench/ has no manual beside it")
        copy = shutil.copy(manual, self.folder)
        with mock.patch("abreast_bench.plot.obstacle", return_value="no plots"):
            page.write([copy, *map(str, argv)])
        return Path(copy).read_text()

    def test_parts_are_merged(self) -> None:
        text = self.written("--plain", self.results("a", COUNT), self.results("b", timed(300, False)),
                            "--equal", self.results("c", timed(200, True), stock="t"))
        self.assertIn("| `select-simple` | 1,000 | 250 | 0.25 |", text)
        self.assertIn("| transactions a second, 8 clients | 3.00 | not used | 2.00 | used by stock |", text)
        self.assertNotIn("rebuilt", sections(text)["host"])

    def test_a_script_has_its_count_and_its_levels_on_one_line(self) -> None:
        window = Window("read-list")
        served = level_figure(window, 10, {("plan_cache_entries", "estimate_hits"): 9})
        text = self.written("--plain", self.results(
            "a", Row("shop-simple", "instructions", window.label("instructions"), stock=[200], abreast=[100]),
            Row("shop-simple", "levels", served.label, abreast=[served.value], detail={"abreast": served.detail})))
        self.assertIn("| read-list | 200 | 100 | 0.50 | 0% | 90% | 0% |", text)

    def test_the_previous_build_is_left_out(self) -> None:
        row = timed(300, False)
        row.others["previous"] = [200]
        for part, section in (("plain", "throughput"), ("lookups", "lookups")):
            text = sections(self.written(f"--{part}", self.results("a", row)))[section]
            self.assertIn("8 clients | 100 | 300 | 3.00 |\n<!-- end", text)

    def test_writes_have_the_time_of_a_flush_and_a_switch_has_its_columns(self) -> None:
        def disk(ms: float) -> dict:
            return {"flush_ms": ms, "seconds": 7}

        text = sections(self.written("--writes", self.results(
            "a", Row("read-write", "throughput", "first", 8, [10], [11], {"stock": disk(1), "abreast": disk(6)}),
            Row("read-write", "throughput", "second", None, [20], [30]),
            Row("hot-row-writes", "throughput", "rate", 8, [], [90], {"off": disk(2)}, others={"off": [100]}))))
        self.assertIn("run is 7.\nA flush of 8 kB to the host's disk takes 2 ms (1 to 6).", text["writes"])
        self.assertIn("| `read-write` | first | 10 | 11 | 1.10 |\n| `read-write` | second | 20 | 30 | 1.50 |\n\n",
                      text["writes"])
        self.assertIn("|\n| `hot-row-writes` | rate | 100 | 90 | 0.90 |", text["writes"])

    def test_a_row_is_in_one_table(self) -> None:
        rows = [Row(workload, measure, "figure", stock=[4], abreast=[3]) for workload, measure in (
            ("empty-query-tcp", "throughput"), ("tpcc-derived", "instructions"),
            ("connections-pgss", "shared-memory"))]
        text = self.written("--plain", self.results("a", *rows))
        self.assertEqual([text.count(f"| `{row.workload}` | figure |") for row in rows], [1, 1, 1])
        self.assertIn("| `connections-pgss` | figure | 4 | 3 | -1.0 |", text)

    def test_each_losing_load_is_in_a_table(self) -> None:
        rows = [Row(workload.name, measure.name, "figure", stock=[4], abreast=[3])
                for workload in WORKLOADS if workload.group == "losing" and workload.name != "seen-seldom"
                for measure in workload.measures if not (measure.abreast_only or measure.noisy)]
        seldom = [Row("seen-seldom", "instructions", f"figure, join seen {times}×", stock=[100], abreast=[times])
                  for times in range(1, SELDOM + 1)]
        text = self.written("--plain", self.results("a", COUNT), "--equal", self.results("b", *rows, *seldom))
        self.assertEqual([row.workload for row in rows if f"| `{row.workload}` | figure | 4 | 3 |" not in text], [])
        self.assertRegex(text, r"\| Statement \| 1× .* \| 16× \|\n.*\n\| join \| 0.01 .* \| 0.16 \|\n")

    def test_the_projection_has_pg_stat_statements_loaded(self) -> None:
        none = {"groups": []}
        rows = [row for name in ("bare", "loaded-pgss") for row in (
            Row(name, "throughput", "rate", 2, [20000], [40000]),
            Row(name, "conflicts", CONFLICTS_LABEL, stock=[0], abreast=[0], detail={"stock": none, "abreast": none}))]
        text = self.written("--plain", self.results("a", *rows))
        self.assertIn("| `loaded-pgss`, Abreast | 0.16 | 0.32 |", text)
        self.assertNotIn("`bare`, Abreast", text)

    def test_an_application_has_its_share_to_one_decimal(self) -> None:
        served = level_figure(Window(), 1000, {("plan_cache_entries", "estimate_hits"): 987})
        row = Row("gitea", "levels", served.label, abreast=[served.value], detail={"abreast": served.detail})
        self.assertIn("| `gitea` | % not planned again |  | 98.7 |  |",
                      self.written("--applications", self.results("a", row)))

    def test_an_application_has_its_rows_together(self) -> None:
        def rows(measure: str) -> list[Row]:
            return [Row(name, measure, measure, stock=[4], abreast=[1]) for name in ("pg-boss", "events")]

        text = self.written("--applications", self.results("a", *rows("count")), self.results("b", *rows("cpu")))
        self.assertIn("in its release build.", text)
        self.assertRegex(text, r"\| `pg-boss` \| count .*\n\| `pg-boss` \| cpu .*\n\| `events`")

    def test_the_connections_are_in_the_order_of_their_group(self) -> None:
        def row(name: str) -> Row:
            return Row(name, "all-cpu", "time", stock=[4, 4], abreast=[1, 1])

        text = self.written("--connections", self.results("a", COUNT, row("connect-pid")),
                            self.results("b", row("connect-tls")))
        self.assertRegex(text, r"figure is 2\.\n\n.*\n.*\n\| `connect-tls` .*\n\| `connect-pid` .*\n\| `select-simple`")

    def test_a_separate_table_changes_no_other(self) -> None:
        alone = Row("scan_filter", "instructions", "count", abreast=[30], others={"off": [40]})
        for name, row, line in (
            ("mechanisms", alone, "| `scan_filter` | `read-small-table` | count | 40 | 30 | 0.75 | saves 2% |"),
            ("size", COUNT, "| `select-simple` | instructions a transaction | 1,000 | 250 | 0.25 |"),
        ):
            after = sections(self.written(f"--{name}", self.results("a", row)))
            before = sections((BENCH.parent / "doc" / "performance.md").read_text())
            self.assertEqual([each for each in after if after[each] != before[each]], [name])
            self.assertIn(line, after[name])
            self.assertIn("2030-01-02 measured the source as it then stood, built with `-O2`", after[name])

    def test_the_comparisons_leave_the_separate_tables(self) -> None:
        text = self.written("--plain", self.results("a", COUNT))
        self.assertRegex(text, r"\| `scan_filter` \| `read-small-table` \| instructions")

    def test_a_mechanism_that_was_not_measured_keeps_its_line(self) -> None:
        self.assertIn("| `hot_pages` | `hot-row` | not measured |", self.written("--mechanisms", self.results("a")))

    def test_no_results_are_refused(self) -> None:
        with self.assertRaisesRegex(BenchError, "no results"):
            self.written("--plain")

    def test_a_rebuild_is_stated(self) -> None:
        text = self.written("--plain", self.results("a", COUNT), self.results("b", abreast="b"))
        self.assertIn("rebuilt", sections(text)["host"])

    def test_equal_builds_without_a_profile_are_stated(self) -> None:
        plain = ("--plain", self.results("a", COUNT), "--equal")
        text = self.written(*plain, self.results("b", COUNT, abreast="b"))
        self.assertIn("both servers were built with `-O2`", text)
        self.assertNotIn("rebuilt", sections(text)["host"])
        text = self.written(*plain, self.results("b", COUNT, abreast="b", stock="t"))
        self.assertNotIn("both servers were built with `-O2`", text)
        self.assertIn("rebuilt", sections(text)["host"])

    def test_two_hosts_are_refused(self) -> None:
        with self.assertRaisesRegex(BenchError, "more than one host"):
            self.written("--plain", self.results("a", COUNT), self.results("b", cpu="6502"))

    def test_only_marked_sections_change(self) -> None:
        text = "before\n<!-- bench: a -->\n{}\n<!-- end -->\nafter\n"
        self.assertEqual(page.replace_sections(text.format("old\nlines"), {"a": "new"}), text.format("new"))
        with self.assertRaisesRegex(BenchError, "must mark"):
            page.replace_sections(text, {"a": "", "b": ""})

    def test_counts_are_reused_only_from_the_same_stock(self) -> None:
        earlier = self.results("a", COUNT)
        self.assertEqual(report.earlier_stock(earlier, run(abreast="b")), [COUNT])
        with self.assertRaisesRegex(BenchError, "sha256 was s"):
            report.earlier_stock(earlier, run(stock="t"))
        earlier.write_text("[]")
        with self.assertRaisesRegex(BenchError, "is not a results.json"):
            report.earlier_stock(earlier, run())
