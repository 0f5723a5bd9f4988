"""The tables of doc/performance.md, in Markdown."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from .connections import CONNECTION_WORKLOADS
from .mechanisms import TRIALS
from .meters import LEVELS
from .projection import CONFLICTS_LABEL, CORES, Projection
from .report import MECHANISM_HEADINGS, mechanism_cells, number, ratio
from .results import Row

UNMEASURED = "These figures have not been measured."
HEADLINE_WORKLOADS = ("select-prepared", "select-simple")
EMPTY_QUERY = ("empty-query", "empty-query-tcp")
DERIVED = ("tpcc-derived",)
LOSING = ("odd-statements", "disturbed", "session-memory", "many-partitions", "many-parameters", "operands",
          "changing-plan")
COSTS = ("all-syscalls", "shared-memory")  # measures
OWN_TABLES = ("instructions", "levels", "memory", "cpu", "throughput", "conflicts", *COSTS)  # measures


@dataclass(frozen=True)
class Results:
    plain: Sequence[Row]  # against stock as it is usually built
    equal: Sequence[Row]  # against stock built as Abreast is
    projections: Sequence[Projection] = ()


def table(headings: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    if not (body := [f"| {' | '.join(line)} |" for line in lines]):
        return UNMEASURED
    return "\n".join([f"| {' | '.join(headings)} |", "|---" * len(headings) + "|", *body])


def _of(rows: Sequence[Row], measures: Sequence[str], workloads: Sequence[str] = ()) -> list[Row]:
    return [row for row in rows if row.measure in measures and (not workloads or row.workload in workloads)]


def _window(row: Row) -> str:
    return row.label.partition(", ")[2] or row.label


def _figures(row: Row | None) -> list[str]:
    if row is None:
        return ["", "", ""]
    return [number(median(row.stock)) if row.stock else "", number(median(row.abreast)), ratio(row)]


def _listed(rows: Iterable[Row]) -> str:
    return table(("Workload", "Measure", "Stock", "Abreast", "Ratio"),
                 ((f"`{row.workload}`", row.label, *_figures(row)) for row in rows))


def _huge_pages(row: Row | None) -> str:
    details: dict[str, Any] = row.detail if row else {}
    used = {side: detail["huge_pages"] for side, detail in details.items() if "huge_pages" in detail}
    if not used:
        return ""
    sides = [name for side, name in (("stock", "stock"), ("abreast", "Abreast")) if used.get(side)]
    return f"used by {' and '.join(sides)}" if sides else "not used"


def headline(results: Results) -> str:
    plain, equal = ({(row.workload, row.label): row
                     for row in _of(rows, ("instructions", "throughput"), HEADLINE_WORKLOADS)}
                    for rows in (results.plain, results.equal))
    most = max((row.clients or 0 for row in (plain | equal).values()), default=0)
    keys = sorted((key for key, row in (plain | equal).items() if row.clients in (None, most)),
                  key=lambda key: HEADLINE_WORKLOADS.index(key[0]))
    return table(("Workload", "Measure", "Against plain stock", "Reserved huge pages", "Against equally built stock",
                  "Reserved huge pages"),
                 ((f"`{key[0]}`", key[1], *(cell(rows.get(key)) for rows in (plain, equal)
                                            for cell in (ratio, _huge_pages))) for key in keys))


def _shares(row: Row | None) -> list[str]:
    """For each level of the plan cache."""
    detail: Any = row.detail["abreast"] if row else None
    return [f"{detail['levels'][level]:.0f}%" if detail else "" for level in LEVELS.values()]


def levels(results: Results) -> str:
    return table(("Workload", *map(str.capitalize, LEVELS.values())),
                 ((f"`{row.workload}`, {_window(row)}", *_shares(row))
                  for row in _of(results.plain, ("levels",)) if not row.workload.startswith("shop-")))


def shop(results: Results) -> str:
    simple, prepared, served = ({_window(row): row for row in _of(results.plain, (measure,), (workload,))}
                                for measure, workload in (("instructions", "shop-simple"),
                                                          ("instructions", "shop-prepared"), ("levels", "shop-simple")))
    return table(("Script", "Simple: stock", "Abreast", "Ratio", *map(str.capitalize, LEVELS.values()),
                  "Prepared: stock", "Abreast", "Ratio"),
                 ((name, *_figures(simple.get(name)), *_shares(served.get(name)), *_figures(prepared.get(name)))
                  for name in simple | prepared))


def instructions(results: Results) -> str:
    return table(("Workload", "Stock", "Abreast", "Ratio"),
                 ((f"`{row.workload}`", *_figures(row)) for row in results.plain
                  if row.label == "instructions a transaction"))


def seen_seldom(results: Results) -> str:
    ratios: dict[str, dict[str, str]] = {}
    for row in _of(results.equal, ("instructions",), ("seen-seldom",)):
        kind, times = _window(row).split(" seen ")
        ratios.setdefault(kind, {})[times] = ratio(row)
    return table(("Statement", *next(iter(ratios.values()), {})),
                 ((kind, *by_times.values()) for kind, by_times in ratios.items()))


def losing(results: Results) -> str:
    return _listed(_of(results.equal, ("instructions", "memory"), LOSING))


def throughput(results: Results) -> str:
    return _listed(row for row in _of(results.plain, ("throughput",)) if row.stock and row.workload not in EMPTY_QUERY)


def empty_query(results: Results) -> str:
    return _listed(_of(results.plain, ("throughput",), EMPTY_QUERY))


def derived(results: Results) -> str:
    return _listed(_of(results.plain, ("instructions",), DERIVED))


def costs(results: Results) -> str:
    return table(("Workload", "Measure", "Stock", "Abreast", "Difference"),
                 ((f"`{row.workload}`", row.label, *_figures(row)[:2], f"{row.abreast[0] - row.stock[0]:+.1f}")
                  for row in _of(results.plain, COSTS)))


def conflicts(results: Results) -> str:
    return table(("Workload", "Stock", "Abreast"),
                 ((f"`{row.workload}`{row.label.removeprefix(CONFLICTS_LABEL)}", *_figures(row)[:2])
                  for row in results.plain if row.label.startswith(CONFLICTS_LABEL)))


def projection(results: Results) -> str:
    return table(("Projected millions of transactions a second", *(f"{cores} cores" for cores in CORES)),
                 ((f"`{each.workload}`, {name}", *(f"{rate / 1e6:.2f}" for rate in rates))
                  for each in results.projections
                  for name, rates in (("stock", each.stock), ("Abreast", each.abreast))))


def other(results: Results) -> str:
    return _listed(row for row in results.plain if row.measure not in OWN_TABLES)


TABLES: dict[str, Callable[[Results], str]] = {
    function.__name__: function for function in (headline, levels, shop, instructions, seen_seldom, losing,
                                                 throughput, empty_query, derived, costs, conflicts,
                                                 projection, other)}


def mechanisms(rows: Sequence[Row]) -> str:
    """A mechanism that these rows lack keeps its line."""
    measured = {row.workload: row for row in rows}
    cells = (mechanism_cells(measured.get(name, Row(name, "", ""))) for name in TRIALS)
    return table([heading.capitalize() for heading in MECHANISM_HEADINGS],
                 ((f"`{name}`", f"`{workload}`", *rest) for name, workload, *rest in cells))


def writes(rows: Sequence[Row]) -> str:
    """The disk, the comparisons with stock, and those of Abreast with itself."""
    details: list[Any] = [detail for row in rows for detail in row.detail.values()]
    if not details:
        return UNMEASURED
    flushes = [detail["flush_ms"] for detail in details]
    seconds = " or ".join(map(str, sorted({detail["seconds"] for detail in details})))
    parts = [f"The number of seconds in a run is {seconds}.\nA flush of 8 kB to the host's disk takes "
             f"{number(median(flushes))} ms ({number(min(flushes))} to {number(max(flushes))})."]
    if compared := [row for row in rows if row.stock]:
        parts.append(_listed(compared))
    if switched := [(f"`{row.workload}`", row.label, *_figures(row.against("off")))
                    for row in rows if "off" in row.others]:
        parts.append(table(("Workload", "Measure", "Hot pages off", "On", "Ratio"), switched))
    return "\n\n".join(parts)


def applications(rows: Sequence[Row]) -> str:
    """A workload's rows stand together, though they come from several runs."""
    order = list(dict.fromkeys(row.workload for row in rows))
    return _listed(sorted(rows, key=lambda row: order.index(row.workload)))


def connections(rows: Sequence[Row]) -> str:
    """In the order of the group, and then any other workload."""
    order = {workload.name: place for place, workload in enumerate(CONNECTION_WORKLOADS)}
    return _listed(sorted(rows, key=lambda row: order.get(row.workload, len(order))))


@dataclass(frozen=True)
class SeparateTable:
    """One that is written from runs of its own."""

    make: Callable[[Sequence[Row]], str]
    build: str = "built with `-O2` and no profile"


SEPARATE_TABLES = {"lookups": SeparateTable(_listed, "in its release build"),
                   "writes": SeparateTable(writes, "in its release build"),
                   "applications": SeparateTable(applications, "in its release build"),
                   "connections": SeparateTable(connections, "in its release build"),
                   "notify": SeparateTable(_listed, "in its release build"),
                   "mechanisms": SeparateTable(mechanisms), "size": SeparateTable(_listed)}
