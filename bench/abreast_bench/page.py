"""bench/page: replaces the marked sections of a page with the figures of some runs."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import arguments, plot, process, projection, report
from .page_tables import TABLES, UNMEASURED, Results
from .process import BenchError
from .results import Row

SECTION = re.compile(r"(?ms)^(<!-- bench: (\w+) -->\n).*?^(<!-- end -->$)")
PROJECTED = "-pgss"  # the end of the names of the workloads that the page projects
PLOTTED = ("select-prepared", "select-simple")

Run = dict[str, Any]


def replace_sections(page: str, sections: Mapping[str, str]) -> str:
    found = [match[2] for match in SECTION.finditer(page)]
    if sorted(found) != sorted(sections):
        raise BenchError(f"the page must mark each of these sections once: {', '.join(sections)}")
    return SECTION.sub(lambda match: f"{match[1]}{sections[match[2]]}\n{match[3]}", page)


def _read(paths: Sequence[Path]) -> tuple[list[Run], list[Row]]:
    """Where several runs have the same row, the last one's stands."""
    runs = []
    rows: dict[tuple[str, str], Row] = {}
    for path in paths:
        run, more = report.read_json(path)
        runs.append(run)
        rows |= {(row.workload, row.label): row for row in more if not row.skipped}
    return runs, list(rows.values())


def _builds(runs: Sequence[Run], side: str) -> set[str]:
    return {run[side]["sha256"] for run in runs}


def describe(plain: Sequence[Run], equal: Sequence[Run], rows: Sequence[Row]) -> str:
    """The host and the builds, and whatever keeps the runs from counting as one."""
    runs = [*plain, *equal]

    def values(item: Callable[[Run], object]) -> list[str]:
        return sorted({str(item(run)) for run in runs})

    hosts = values(lambda run: "{cpu}, with {cores} cores".format(**run["hardware"])
                   + f" and {run['hardware']['memory_mb'] / 1024:.0f} GB")
    if len(hosts) > 1:
        raise BenchError(f"the results come from more than one host: {'; '.join(hosts)}")
    lines = [f"The host's processor is {hosts[0]} of memory.",
             f"The run of {' and '.join(values(lambda run: run['started'][:10]))} compared",
             f"{' and '.join(values(lambda run: run['abreast']['version']))} with stock",
             f"{' and '.join(values(lambda run: run['stock']['version']))}."]
    if previous := sorted({run["previous"]["version"] for run in runs if "previous" in run}):
        lines.append(f"The previous build is {' and '.join(previous)}.")
    if pairs := sorted({len(row.abreast) for row in rows if row.measure in ("throughput", "cpu")}):
        lines.append(f"The number of pairs of runs behind a timed figure is {' or '.join(map(str, pairs))}.")
    groups = [runs]
    if _builds(plain, "stock") & _builds(equal, "stock"):
        lines.append("In the comparison of equal builds, both servers were built with `-O2` and no profile.")
        groups = [list(plain), list(equal)]
    if any(len(_builds(group, "abreast")) > 1 for group in groups):
        lines.append("Abreast was rebuilt between the parts of the run.")
    if not all(run["complete"] for run in runs):
        lines.append("A part of the run ended early, so some rows are missing.")
    return "\n".join(lines)


def _draw(folder: Path, results: Results, run: Run) -> dict[str, str]:
    """Draw the plots that there are figures for, and return a link to each by the section that shows it."""
    title = "{cpu}, {cores} cores".format(**run["hardware"])
    links = {}
    for name in ("throughput", "projection"):
        (folder / f"{name}.svg").unlink(missing_ok=True)
    if plot.obstacle():
        return {}
    if points := [row for row in results.plain if row.clients and row.workload in PLOTTED]:
        plot.draw(folder / "throughput.svg", points, title)
        links["throughput"] = "\n\n![Throughput against clients](throughput.svg)"
    if results.projections:
        plot.draw_projection(folder / "projection.svg", results.projections, title,
                             projection.assumptions(projection.DEFAULT_LINE_NS))
        links["projection"] = "\n\n![Projected throughput against cores](projection.svg)"
    return links


def write(argv: Sequence[str]) -> None:
    parser = arguments.Parser(prog="bench/page", description="Write the tables of doc/performance.md.")
    parser.add_argument("page", type=Path, help="the page, whose plots are written beside it")
    for name, stock in (("plain", "as it is usually built"), ("equal", "built as Abreast is")):
        parser.add_argument(f"--{name}", type=Path, nargs="*", default=[], metavar="FILE",
                            help=f"each results.json of runs against stock {stock}")
    args = parser.parse_args(argv)
    (plain_runs, plain), (equal_runs, equal) = _read(args.plain), _read(args.equal)
    runs = plain_runs + equal_runs
    cores = runs[0]["hardware"]["cores"] if runs else 0
    results = Results(plain, equal, projection.project([row for row in plain if row.workload.endswith(PROJECTED)],
                                                       cores, projection.DEFAULT_LINE_NS))
    sections = {"host": describe(plain_runs, equal_runs, plain + equal) if runs else UNMEASURED}
    sections |= {name: make(results) for name, make in TABLES.items()}
    page = replace_sections(args.page.read_text(), sections)
    links = _draw(args.page.parent, results, runs[0]) if runs else {}
    args.page.write_text(replace_sections(page, {name: text + links.get(name, "") for name, text in sections.items()}))


def main(argv: Sequence[str]) -> int:
    return process.exit_status("page", lambda: write(argv))
