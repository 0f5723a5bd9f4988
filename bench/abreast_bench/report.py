"""The table, and results.json."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import datetime, timezone
from itertools import groupby
from pathlib import Path
from statistics import median
from typing import Any

from .machine import Machine
from .mechanisms import TRIALS, clause
from .options import Options
from .process import BenchError
from .projection import CORES, Projection
from .results import CONFIDENCE, OTHER_SIDES, Row, median_bounds
from .server import Build

HEADINGS = ("measure", "stock", "Abreast", "ratio", "spread")
MECHANISM_HEADINGS = ("mechanism", "workload", "measure", "off", "on", "ratio", "why it stays")


def number(value: float) -> str:
    """Whole from 100 up, and three significant digits below."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 4):.3g}"


def ratio(row: Row | None) -> str:
    """With the spread, if there is one."""
    if row is None or row.ratio is None:
        return ""
    return f"{row.ratio:.2f}" + (f" ({row.spread[0]:.2f} to {row.spread[1]:.2f})" if row.spread else "")


def _cells(row: Row) -> tuple[str, ...]:
    if row.skipped:
        return (f"  {row.label}: skipped, {row.skipped}",)
    return (f"  {row.label}", number(median(row.stock)) if row.stock else "-", number(median(row.abreast)),
            "-" if row.ratio is None else f"{row.ratio:.3f}",
            f"{row.spread[0]:.2f} to {row.spread[1]:.2f}" if row.spread else "")


def _bounds(row: Row) -> list[tuple[str, ...]]:
    """A line for a row with many pairs, whose spread says little about its median."""
    if not ((figure := median_bounds(row.abreast)) and (ratios := median_bounds(row.ratios))):
        return []
    return [(f"      with {CONFIDENCE:.0%} confidence, Abreast's median is {number(figure[0])} to {number(figure[1])}, "
             f"and the ratio's {ratios[0]:.3f} to {ratios[1]:.3f}",)]


def _laid_out(lines: Sequence[tuple[str, ...]], words: int = 1) -> str:
    """So many columns are of words, and the rest of figures."""
    widths = [max(map(len, column)) for column in zip(*(line for line in lines if len(line) > 1))]
    return "\n".join("  ".join([*map(str.ljust, line[:words], widths),
                                *map(str.rjust, line[words:], widths[words:])]).rstrip() for line in lines)


def mechanism_cells(row: Row) -> tuple[str, ...]:
    """Under MECHANISM_HEADINGS."""
    named = (row.workload, TRIALS[row.workload].workload)
    if not (switched := row.against("off")) or not row.abreast:
        return (*named, f"skipped, {row.skipped}" if row.skipped else "not measured", "", "", "", "")
    off, on = median(switched.stock), median(switched.abreast)
    return (*named, row.label, number(off), number(on), ratio(switched), clause(row.workload, switched.ratio, off - on))


def table(rows: Sequence[Row]) -> str:
    """The mechanisms have a table of their own, after that of the other workloads."""
    lines: list[tuple[str, ...]] = []
    for workload, group in groupby((row for row in rows if row.workload not in TRIALS), key=lambda row: row.workload):
        lines.append((workload,))
        for row in group:
            lines += [_cells(row), *_bounds(row), *([(f"    {row.note}",)] if row.note else [])]
            for side, name in OTHER_SIDES.items():
                if other := row.against(side):
                    lines += [_cells(replace(other, label=f"  against {name}")), *_bounds(other)]
    tables = [_laid_out([HEADINGS, *lines])] if lines else []
    if alone := [mechanism_cells(row) for row in rows if row.workload in TRIALS]:
        tables.append(_laid_out([MECHANISM_HEADINGS, *alone], words=3))
    return "\n\n".join(tables)


def projection_table(projections: Sequence[Projection], assumptions: Sequence[str]) -> str:
    lines: list[tuple[str, ...]] = [("cores", *map(str, CORES))]
    for each in projections:
        lines += [(each.workload,), *((f"  {name}", *(f"{rate / 1e6:.2f}" for rate in rates))
                                      for name, rates in (("stock", each.stock), ("Abreast", each.abreast)))]
    return "\n".join(["PROJECTION, not measured: millions of transactions a second", "", _laid_out(lines), "",
                      "It assumes:", *(f"- {assumption}" for assumption in assumptions)])


def _describe(build: Build) -> dict[str, object]:
    return {"bindir": str(build.bindir), "settings": build.settings,
            "sha256": hashlib.sha256((build.bindir / "postgres").read_bytes()).hexdigest(),
            **{item: build.config(item) for item in ("version", "configure", "cc", "cflags")}}


def describe_run(options: Options, machine: Machine, argv: Sequence[str]) -> dict[str, object]:
    return {"started": datetime.now(timezone.utc).isoformat(timespec="seconds"), "hardware": asdict(machine),
            "stock": _describe(options.stock), "abreast": _describe(options.abreast),
            **({"previous": _describe(options.previous)} if options.previous else {}),
            "options": {"arguments": list(argv), **asdict(options.sizes)}}


def read_json(path: Path) -> tuple[dict[str, Any], list[Row]]:
    """What write_json was given."""
    try:
        run = json.loads(path.read_text())
        return run, [Row.from_json(row) for row in run.pop("rows")]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BenchError(f"{path} is not a results.json of this benchmark") from error


def earlier_stock(path: Path, run: dict[str, Any]) -> list[Row]:
    """The rows of an earlier run, if its figures for stock can stand for this run's."""
    earlier, rows = read_json(path)
    for part, item in (("stock", "sha256"), ("stock", "settings"), ("options", "count_scale")):
        if (then := earlier.get(part, {}).get(item)) != run[part][item]:
            raise BenchError(f"--stock-from: {item} was {then} in {path}, and is {run[part][item]} in this run")
    return rows


def write_json(path: Path, run: dict[str, object], rows: Sequence[Row], complete: bool) -> None:
    document = run | {"complete": complete, "rows": [row.as_json() for row in rows]}
    path.write_text(json.dumps(document, indent=2) + "\n")
