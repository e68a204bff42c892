"""The geometry of a chart. Shapes stretch with the page, while text keeps its size; chart.html draws them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date

import numpy as np
from numpy.typing import ArrayLike, NDArray

SPAN = 1000
"""Shapes are drawn in whole numbers on a square this wide."""


@dataclass(frozen=True)
class Tick:
    percent: float
    text: str


@dataclass(frozen=True)
class Flag:
    """An event, shown as a glyph above the chart on a line down to its date."""

    percent: float
    glyph: str
    event: str
    day: date


@dataclass(frozen=True)
class Chart:
    title: str
    description: str
    """For readers who can't see it."""
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    shapes: dict[str, str]
    """SVG path data by CSS class, back to front."""
    flags: list[Flag] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)
    """Text by CSS class."""
    subtitle: str = ""


@dataclass(frozen=True)
class Axis:
    """Maps `start` to the left or top edge, and `end` to the other. What lies beyond is drawn on the edge."""

    start: float
    end: float

    def place(self, values: ArrayLike) -> NDArray[np.int64]:
        shares = (np.asarray(values, dtype=float) - self.start) / (self.end - self.start)
        placed: NDArray[np.int64] = np.rint(shares.clip(0, 1) * SPAN).astype(np.int64)
        return placed

    def percent(self, value: float) -> float:
        return round(100 * min(max((value - self.start) / (self.end - self.start), 0), 1), 1)

    def ticks(self, values: Iterable[float], label: Callable[[float], str]) -> list[Tick]:
        return [Tick(self.percent(value), label(value)) for value in values]


@dataclass(frozen=True)
class Plane:
    """Turns data into SVG path data."""

    x: Axis
    y: Axis

    def line(self, xs: ArrayLike, ys: ArrayLike) -> str:
        return self._path("M%d %d", " %d %d", xs, ys)

    def dots(self, xs: ArrayLike, ys: ArrayLike) -> str:
        """Lines of no length, whose round ends stay round however the chart is stretched."""
        return self._path("M%d %dh0", "M%d %dh0", xs, ys)

    def ribbon(self, xs: ArrayLike, lows: ArrayLike, highs: ArrayLike) -> str:
        return self.line(np.concatenate([xs, np.flip(xs)]), np.concatenate([highs, np.flip(lows)])) + "z"

    def box(self, xs: tuple[float, float] | None = None, ys: tuple[float, float] | None = None) -> str:
        """A side that isn't given spans the chart."""
        left, right = self.x.place(xs) if xs else (0, SPAN)
        bottom, top = self.y.place(ys) if ys else (SPAN, 0)
        return f"M{left} {bottom}V{top}H{right}V{bottom}z"

    def bars(self, edges: ArrayLike, heights: NDArray[np.float64]) -> str:
        sides, tops = self.x.place(edges).tolist(), self.y.place(heights).tolist()
        bars = zip(sides, sides[1:], tops, heights.tolist(), strict=False)
        return "".join(f"M{left} {SPAN}V{top}H{right}V{SPAN}" for left, right, top, height in bars if height)

    def _path(self, first: str, rest: str, xs: ArrayLike, ys: ArrayLike) -> str:
        numbers = np.column_stack([self.x.place(xs), self.y.place(ys)]).ravel().tolist()
        return (first + rest * (len(numbers) // 2 - 1)) % tuple(numbers) if numbers else ""


def round_step(span: float, most_steps: int) -> float:
    """The least of 1, 2, 2.5 and 5 times a power of ten that covers the span in so many steps."""
    power = 10.0 ** math.floor(math.log10(span / most_steps))
    return next(step * power for step in (1, 2, 2.5, 5, 10) if step * power * most_steps >= span * (1 - 1e-9))


def share_axis(highest: float) -> tuple[Axis, list[Tick]]:
    """A vertical axis from 0% to a round share at or above `highest`."""
    step = round_step(highest, 4)
    steps = math.ceil(highest / step - 1e-9)
    axis = Axis(steps * step, 0)
    return axis, axis.ticks([step * count for count in range(steps + 1)], lambda share: f"{100 * share:.3g}%")


def runs(values: NDArray[np.generic]) -> list[slice]:
    """The stretches of equal neighbours."""
    starts = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist()]
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], len(values)], strict=True) if stop > start]
