"""bench/page: replaces the marked sections of a page with the figures of some runs."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import arguments, plot, process, projection, report
from .page_tables import SEPARATE_TABLES, TABLES, Results
from .process import BenchError
from .results import Row

SECTION = re.compile(r"(?ms)^(<!-- bench: (\w+) -->\n).*?^(<!-- end -->$)")
PROJECTED = "-pgss"  # the end of the names of the workloads that the page projects
TIMED = ("throughput", "cpu", "all-cpu", "time")  # measures
PLOTTED = ("select-prepared", "select-simple")

Run = dict[str, Any]


def replace_sections(page: str, sections: Mapping[str, str]) -> str:
    """The page's other sections stay as they are."""
    found = [match[2] for match in SECTION.finditer(page)]
    if wrong := [name for name in sections if found.count(name) != 1]:
        raise BenchError(f"the page must mark each of these sections once: {', '.join(wrong)}")
    return SECTION.sub(lambda match: f"{match[1]}{sections[match[2]]}\n{match[3]}" if match[2] in sections
                       else match[0], page)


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


def _values(runs: Sequence[Run], item: Callable[[Run], object]) -> str:
    return " and ".join(sorted({str(item(run)) for run in runs}))


def _host(runs: Sequence[Run]) -> str:
    hosts = sorted({"{cpu}, with {cores} cores".format(**run["hardware"])
                    + f" and {run['hardware']['memory_mb'] / 1024:.0f} GB" for run in runs})
    if len(hosts) > 1:
        raise BenchError(f"the results come from more than one host: {'; '.join(hosts)}")
    return f"The host's processor is {hosts[0]} of memory."


def _remarks(groups: Sequence[Sequence[Run]], rows: Sequence[Row]) -> list[str]:
    """The pairs, and whatever keeps the runs from counting as one. Each group of them should have one build."""
    lines = []
    if pairs := sorted({len(row.abreast) for row in rows if row.measure in TIMED}):
        lines.append(f"The number of pairs of runs behind a timed figure is {' or '.join(map(str, pairs))}.")
    if any(len(_builds(group, "abreast")) > 1 for group in groups):
        lines.append("Abreast was rebuilt between the parts of the run.")
    if not all(run["complete"] for group in groups for run in group):
        lines.append("A part of the run ended early, so some rows are missing.")
    return lines


def describe(plain: Sequence[Run], equal: Sequence[Run], rows: Sequence[Row]) -> str:
    """The host and the builds of the comparisons with stock."""
    runs = [*plain, *equal]
    lines = [_host(runs), f"The run of {_values(runs, lambda run: run['started'][:10])} compared",
             f"{_values(runs, lambda run: run['abreast']['version'])} with stock",
             f"{_values(runs, lambda run: run['stock']['version'])}."]
    groups = [runs]
    if _builds(plain, "stock") & _builds(equal, "stock"):
        lines.append("In the comparison of equal builds, both servers were built with `-O2` and no profile.")
        groups = [list(plain), list(equal)]
    return "\n".join(lines + _remarks(groups, rows))


def describe_separate(runs: Sequence[Run], rows: Sequence[Row], build: str) -> str:
    """The host and the build of one of SEPARATE_TABLES. A version does not tell a release from what follows it."""
    return "\n".join([f"The run of {_values(runs, lambda run: run['started'][:10])} measured the source as it then "
                      f"stood, {build}.", _host(runs),
                      *_remarks([runs], [row for row in rows if len(row.abreast) > 1])])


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


def _write_comparisons(path: Path, plain_files: Sequence[Path], equal_files: Sequence[Path]) -> None:
    (plain_runs, plain), (equal_runs, equal) = _read(plain_files), _read(equal_files)
    first = (plain_runs + equal_runs)[0]
    results = Results(plain, equal, projection.project([row for row in plain if row.workload.endswith(PROJECTED)],
                                                       first["hardware"]["cores"], projection.DEFAULT_LINE_NS))
    sections = {"host": describe(plain_runs, equal_runs, plain + equal)}
    sections |= {name: make(results) for name, make in TABLES.items()}
    page = replace_sections(path.read_text(), sections)
    links = _draw(path.parent, results, first)
    path.write_text(replace_sections(page, {name: text + links.get(name, "") for name, text in sections.items()}))


def write(argv: Sequence[str]) -> None:
    parser = arguments.Parser(prog="bench/page", description="Write the tables of doc/performance.md. Those for "
                              "which no option gives results stay as they are.")
    parser.add_argument("page", type=Path, help="the page, whose plots are written beside it")
    for name, what in (("plain", "against stock as it is usually built"),
                       ("equal", "against stock built as Abreast is"),
                       *((name, f"for the table of {name}, with Abreast {each.build}")
                         for name, each in SEPARATE_TABLES.items())):
        parser.add_argument(f"--{name}", type=Path, nargs="*", action="extend", default=[], metavar="FILE",
                            help=f"each results.json of runs {what}")
    args = parser.parse_args(argv)
    separate = {}
    for name, each in SEPARATE_TABLES.items():
        runs, rows = _read(getattr(args, name))
        if runs:
            separate[name] = f"{describe_separate(runs, rows, each.build)}\n\n{each.make(rows)}"
    if not (args.plain or args.equal or separate):
        raise BenchError("no results were given; see --help")
    if args.plain or args.equal:
        _write_comparisons(args.page, args.plain, args.equal)
    args.page.write_text(replace_sections(args.page.read_text(), separate))


def main(argv: Sequence[str]) -> int:
    return process.exit_status("page", lambda: write(argv))
