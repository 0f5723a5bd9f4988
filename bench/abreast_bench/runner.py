"""Taking every measure from the builds in turns."""

from collections.abc import Iterator, Sequence

from .model import Measure, Turn, Workload
from .options import Options
from .process import BenchError
from .progress import Progress
from .results import Row
from .server import Build
from .workspace import Workspace


def _builds(options: Options, workload: Workload, measure: Measure) -> dict[str, Build]:
    """By side, with Abreast next to each that it is compared with."""
    if workload.switch and (off := options.abreast.without(workload.switch)):
        return {"off": off, "abreast": options.abreast}
    previous = {"previous": options.previous} if options.previous and measure.name == "throughput" else {}
    return {"stock": options.stock, "abreast": options.abreast, **previous}


def _obstacle(options: Options, workload: Workload, measure: Measure) -> str | None:
    if workload.switch and not options.abreast.without(workload.switch):
        return f"this build's all_off.conf has no {workload.switch}"
    return measure.obstacle()


def _pairs(options: Options, measure: Measure) -> int:
    return options.sizes.pairs if measure.noisy else 1


def _known(earlier: Sequence[Row], workload: Workload, measure: Measure) -> dict[str, Row]:
    """Stock's side of an earlier run's rows, by label. A noisy figure means nothing outside its own pair."""
    return {row.label: row for row in earlier
            if not measure.noisy and row.stock and (row.workload, row.measure) == (workload.name, measure.name)}


def _turns(options: Options, workload: Workload, measure: Measure,
           known: dict[str, Row]) -> list[tuple[int, str, Build]]:
    """The order is reversed in every other pair, so that a drift in the machine's speed favours no side."""
    builds = list(_builds(options, workload, measure).items())
    return [(pair, side, build) for pair in range(_pairs(options, measure))
            for side, build in (reversed(builds) if pair % 2 else builds)
            if side == "abreast" or not (measure.abreast_only or known)]


def count_turns(options: Options, earlier: Sequence[Row] = ()) -> int:
    return sum(len(_turns(options, workload, measure, _known(earlier, workload, measure)))
               for workload, measure in options.plan if not _obstacle(options, workload, measure))


def _take(options: Options, workspace: Workspace, progress: Progress,
          workload: Workload, measure: Measure, known: dict[str, Row]) -> list[Row]:
    rows: dict[str, Row] = {}
    pairs = _pairs(options, measure)
    for pair, side, build in _turns(options, workload, measure, known):
        what = f"{workload.name}, {measure.name}, {build.name}"
        progress.step(what + (f", pair {pair + 1} of {pairs}" if pairs > 1 else ""))
        try:
            figures = measure.take(Turn(workspace, build, workload, options.sizes, side))
        except BenchError as error:
            raise BenchError(f"{what}: {error}") from error
        for figure in figures:
            row = rows.setdefault(figure.label, Row(workload.name, measure.name, figure.label, figure.clients))
            row.samples(side).append(figure.value)
            if figure.detail:
                row.detail[side] = figure.detail
            if side == "abreast":
                row.note = figure.note
    for label in rows.keys() & known.keys():
        rows[label].stock = known[label].stock
        rows[label].detail = known[label].detail | rows[label].detail
    for row in rows.values():
        if measure.difference and row.stock:
            row.note = f"Abreast adds {row.abreast[0] - row.stock[0]:.1f}"
    return list(rows.values())


def measure_all(options: Options, workspace: Workspace, progress: Progress,
                earlier: Sequence[Row] = ()) -> Iterator[Row]:
    """Yield each row when all its samples are in. Stock's counts come from the earlier rows that have them."""
    for workload, measure in options.plan:
        if reason := _obstacle(options, workload, measure):
            yield Row(workload.name, measure.name, measure.name, skipped=reason)
        else:
            yield from _take(options, workspace, progress, workload, measure, _known(earlier, workload, measure))
