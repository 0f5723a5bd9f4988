"""bench/run, from the command line to the report."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from . import plot, process, projection, report, runner
from .machine import Machine
from .options import Options, parse
from .process import BenchError
from .progress import Progress
from .results import Row
from .server import Build
from .workloads import WORKLOADS
from .workspace import Workspace

JSON_NAME = "results.json"
PROFILES_NAME = "profiles"
PLOT_NAME = "throughput.svg"
PROJECTION_NAME = "projection.svg"


def _list_workloads() -> None:
    width = max(len(workload.name) for workload in WORKLOADS)
    for workload in WORKLOADS:
        names = dict.fromkeys(measure.name + ("" if measure.default else "*") for measure in workload.measures)
        print(f"{workload.name + ('' if workload.default else '*'):{width}}  {workload.description}")
        print(f"{'':{width}}    {', '.join(names)}" + (f"; in the group {workload.group}" if workload.group else ""))
    print("\n* slow, so left out unless named")


def _check_modules(build: Build) -> None:
    folder = Path(build.config("pkglibdir"))
    preloaded = build.settings.get("shared_preload_libraries", "").replace(",", " ").split()
    for module in ("pg_prewarm", *(name for name in preloaded if name.isidentifier())):
        if not (folder / f"{module}.so").exists():
            raise BenchError(f"{build.name} lacks the module {module}: there is no {folder / module}.so")


def _prepare_folders(options: Options) -> None:
    if options.work_dir and not (options.work_dir.is_dir() and os.access(options.work_dir, os.W_OK | os.X_OK)):
        raise BenchError(f"--work-dir: {options.work_dir} is not a folder that this user can write to")
    try:
        options.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BenchError(f"--output: cannot create the folder {options.output}: {error.strerror}") from error
    if not os.access(options.output, os.W_OK | os.X_OK):
        raise BenchError(f"--output: this user cannot write to {options.output}")


def _report(options: Options, machine: Machine, run: dict[str, object], rows: Sequence[Row], complete: bool) -> None:
    output, title = options.output, f"{machine.cpu}, {machine.cores} cores"
    print(f"{title}\n\n{report.table(rows)}\n")
    assumptions = projection.assumptions(options.line_ns)
    if projections := projection.project(rows, machine.cores, options.line_ns):
        print(f"{report.projection_table(projections, assumptions)}\n")
        run = run | {"projection": {"assumptions": assumptions, "cores": projection.CORES,
                                    "workloads": [asdict(each) for each in projections]}}
    report.write_json(output / JSON_NAME, run, rows, complete)
    print(f"{'Samples' if complete else 'Samples of the unfinished run'}: {output / JSON_NAME}")

    for name in (PLOT_NAME, PROJECTION_NAME):
        (output / name).unlink(missing_ok=True)  # an earlier run's would not match the samples
    if not (points := [row for row in rows if row.clients and row.stock]):
        return
    if reason := plot.obstacle():
        print(f"Plot: skipped, {reason}")
        return
    plot.draw(output / PLOT_NAME, points, title)
    print(f"Plot: {output / PLOT_NAME}")
    if projections:
        plot.draw_projection(output / PROJECTION_NAME, projections, title, assumptions)
        print(f"Plot of the projection: {output / PROJECTION_NAME}")


def _bench(argv: Sequence[str]) -> None:
    machine = Machine.detect()
    options = parse(argv, machine)
    if options is None:
        _list_workloads()
        return
    process.refuse_root()
    _prepare_folders(options)
    run = report.describe_run(options, machine, argv)
    earlier = [row for path in options.stock_from for row in report.earlier_stock(path, run)]
    progress = Progress(runner.count_turns(options, earlier))
    rows: list[Row] = []
    complete = False
    try:
        with Workspace.create(options.stock.bindir, options.work_dir, extensions=("pg_prewarm",)) as workspace:
            workspace.profiles = options.output / PROFILES_NAME if options.profiles else None
            for build in filter(None, (options.stock, options.abreast, options.previous)):
                _check_modules(build)
                workspace.check_settings(build)
            for row in runner.measure_all(options, workspace, progress, earlier):
                rows.append(row)
        complete = True
    finally:
        progress.clear()
        if rows:  # what a long run measured is kept even if it ends early
            _report(options, machine, run, rows, complete)


def main(argv: Sequence[str]) -> int:
    return process.exit_status("bench", lambda: _bench(argv))
