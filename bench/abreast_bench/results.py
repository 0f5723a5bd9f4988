"""Samples, and the ratios that are drawn from them."""

from dataclasses import asdict, dataclass, field, replace
from math import comb
from statistics import median
from typing import Any

# The sides other than stock that Abreast can be compared with, and what a table calls each.
OTHER_SIDES = {"previous": "the previous build", "off": "the mechanism off"}
CONFIDENCE = 0.9


def median_bounds(samples: list[float]) -> tuple[float, float] | None:
    """Two of the samples between which the true median lies with CONFIDENCE, if there are enough to leave any out."""
    count = len(samples)
    dropped = max((each for each in range(1, count // 2)
                   if 2 * sum(comb(count, below) for below in range(each + 1)) / 2**count <= 1 - CONFIDENCE), default=0)
    return (sorted(samples)[dropped], sorted(samples)[-1 - dropped]) if dropped else None


@dataclass
class Row:
    """One line of the table. The samples of one pair have the same index on both sides."""

    workload: str
    measure: str
    label: str
    clients: int | None = None
    stock: list[float] = field(default_factory=list)
    abreast: list[float] = field(default_factory=list)
    detail: dict[str, object] = field(default_factory=dict)  # by side
    skipped: str | None = None  # the reason
    note: str = ""
    others: dict[str, list[float]] = field(default_factory=dict)  # the samples of any of OTHER_SIDES

    def samples(self, side: str) -> list[float]:
        if side in OTHER_SIDES:
            return self.others.setdefault(side, [])
        return self.stock if side == "stock" else self.abreast

    def against(self, side: str) -> "Row | None":
        """The row with that side in stock's place, if it has that side."""
        return replace(self, stock=self.others[side], others={}) if side in self.others else None

    @property
    def ratios(self) -> list[float]:
        """Abreast over stock, for each pair in which stock's figure is not 0."""
        return [abreast / stock for stock, abreast in zip(self.stock, self.abreast) if stock]

    @property
    def ratio(self) -> float | None:
        return median(self.ratios) if self.ratios else None

    @property
    def spread(self) -> tuple[float, float] | None:
        """The lowest and the highest ratio, if there are several."""
        return (min(self.ratios), max(self.ratios)) if len(self.ratios) > 1 else None

    @classmethod
    def from_json(cls, row: dict[str, Any]) -> "Row":
        return cls(**{name: value for name, value in row.items() if name not in ("ratio", "spread")})

    def as_json(self) -> dict[str, object]:
        return asdict(self) | {"ratio": self.ratio, "spread": self.spread}
