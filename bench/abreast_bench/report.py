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
from .options import Options
from .process import BenchError
from .projection import CORES, Projection
from .results import OTHER_SIDES, Row
from .server import Build

HEADINGS = ("measure", "stock", "Abreast", "ratio", "spread")


def number(value: float) -> str:
    """Whole from 100 up, and three significant digits below."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 4):.3g}"


def _cells(row: Row) -> tuple[str, ...]:
    if row.skipped:
        return (f"  {row.label}: skipped, {row.skipped}",)
    return (f"  {row.label}", number(median(row.stock)) if row.stock else "-", number(median(row.abreast)),
            "-" if row.ratio is None else f"{row.ratio:.3f}",
            f"{row.spread[0]:.2f} to {row.spread[1]:.2f}" if row.spread else "")


def _laid_out(lines: Sequence[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*(line for line in lines if len(line) > 1))]
    return "\n".join("  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip()
                     for line in lines)


def table(rows: Sequence[Row]) -> str:
    lines: list[tuple[str, ...]] = [HEADINGS]
    for workload, group in groupby(rows, key=lambda row: row.workload):
        lines.append((workload,))
        for row in group:
            lines += [_cells(row), *([(f"    {row.note}",)] if row.note else [])]
            lines += [_cells(replace(other, label=f"  against {name}"))
                      for side, name in OTHER_SIDES.items() if (other := row.against(side))]
    return _laid_out(lines)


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
