"""The command line of bench/run."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import arguments
from .machine import SMALLEST_SCALE, Machine
from .model import Measure, Sizes, Workload
from .process import BenchError
from .projection import DEFAULT_LINE_NS
from .server import Build
from .workloads import MEASURE_NAMES, WORKLOADS

DEFAULT_PAIRS = 5


@dataclass(frozen=True)
class Options:
    stock: Build
    abreast: Build
    output: Path
    work_dir: Path | None
    sizes: Sizes
    plan: list[tuple[Workload, Measure]]
    line_ns: int = DEFAULT_LINE_NS
    stock_from: Sequence[Path] = ()
    profiles: bool = False
    previous: Build | None = None


def _parser(machine: Machine) -> argparse.ArgumentParser:
    parser = arguments.Parser(prog="bench/run", description="Measure Abreast beside stock PostgreSQL.",
                              allow_abbrev=False)
    add = parser.add_argument
    add("--stock", type=arguments.bindir, metavar="BINDIR", help="stock's programs; its pgbench drives both servers")
    add("--abreast", type=arguments.bindir, metavar="BINDIR", help="Abreast's programs")
    add("--previous", type=arguments.bindir, metavar="BINDIR",
        help="a third build's programs, such as the last release's; each throughput is also given as a ratio to it")
    add("--output", type=Path, metavar="DIR", help="where to write results.json and the plots")
    add("--list", action="store_true", help="show the workloads and their measures, and exit")
    add("--workloads", type=arguments.names, metavar="A,B", help='the workloads or groups to run, or "all"')
    add("--measures", type=arguments.names, metavar="A,B", help=f"take only these: {', '.join(MEASURE_NAMES)}")
    add("--clients", type=arguments.positives, metavar="N,M",
        help=f"client counts for throughput (here: {','.join(map(str, machine.default_clients()))})")
    add("--scale", type=arguments.positive, metavar="N",
        help=f"pgbench's scale (here: {machine.default_scale()} for throughput, {SMALLEST_SCALE} for counts)")
    add("--duration", type=arguments.positive, default=machine.default_duration(), metavar="SECONDS",
        help="the length of a throughput run (here: %(default)s)")
    add("--pairs", type=arguments.positive, default=DEFAULT_PAIRS, metavar="N",
        help="turns of each server at a noisy measure (default: %(default)s)")
    add("--set", type=arguments.setting, action="append", default=[], metavar="NAME=VALUE",
        help="a setting for both servers; may be repeated")
    add("--abreast-set", type=arguments.setting, action="append", default=[], metavar="NAME=VALUE",
        help="a setting for Abreast alone; may be repeated")
    add("--pg-stat-statements", action="store_true", help="preload pg_stat_statements in both servers")
    add("--line-ns", type=arguments.positive, default=DEFAULT_LINE_NS, metavar="N",
        help="for the projection: how long a transaction holds up a contended cache line (default: %(default)s)")
    add("--work-dir", type=Path, metavar="DIR",
        help="where to put the clusters, and keep their data for later runs (default: $TMPDIR or /tmp, keeping none)")
    add("--stock-from", type=Path, action="append", default=[], metavar="FILE",
        help="take stock's counts from this earlier results.json; may be repeated")
    add("--profiles", action="store_true", help="keep callgrind's profile of each count of instructions")
    return parser


def _check_known(kind: str, chosen: Sequence[str], known: Sequence[str]) -> None:
    for name in chosen:
        if name not in known:
            raise BenchError(f'there is no {kind} "{name}"; choose from {", ".join(known)}')


def _plan(workloads: Sequence[str] | None, measures: Sequence[str] | None) -> list[tuple[Workload, Measure]]:
    by_name = {workload.name: [workload] for workload in WORKLOADS} | {"all": list(WORKLOADS)}
    for workload in WORKLOADS:
        if workload.group:
            by_name.setdefault(workload.group, []).append(workload)
    _check_known("workload", workloads or (), list(by_name))
    _check_known("measure", measures or (), MEASURE_NAMES)
    if not workloads:
        chosen = [workload for workload in WORKLOADS if workload.default]
    else:
        chosen = list({workload.name: workload for name in workloads for workload in by_name[name]}.values())
    plan = [(workload, measure) for workload in chosen for measure in workload.measures
            if (measure.name in measures if measures else measure.default or workloads)]
    if not plan:
        raise BenchError("none of these workloads has any of these measures; see --list")
    return plan


def _build(name: str, bindir: Path, settings: dict[str, str], pg_stat_statements: bool) -> Build:
    build = Build(name, bindir, settings)
    return build.preloading("pg_stat_statements") if pg_stat_statements else build


def parse(argv: Sequence[str], machine: Machine) -> Options | None:
    """The checked options, or None if the user asked only for the list."""
    args = _parser(machine).parse_args(argv)
    if args.list:
        return None
    plan = _plan(args.workloads, args.measures)
    if missing := [f"--{name}" for name in ("stock", "abreast", "output") if getattr(args, name) is None]:
        raise BenchError(f"missing {', '.join(missing)}; see --help")
    sizes = Sizes(args.clients or machine.default_clients(), args.clients is not None,
                  args.scale or machine.default_scale(), args.scale or SMALLEST_SCALE, args.duration, args.pairs)
    return Options(_build("stock", args.stock, dict(args.set), args.pg_stat_statements),
                   _build("Abreast", args.abreast, dict(args.set + args.abreast_set), args.pg_stat_statements),
                   args.output, args.work_dir, sizes, plan, args.line_ns, args.stock_from, args.profiles,
                   args.previous and _build("the previous build", args.previous, dict(args.set),
                                            args.pg_stat_statements))
