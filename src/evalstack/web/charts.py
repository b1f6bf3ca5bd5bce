"""The geometry of the charts, which the templates draw as SVG."""

from collections.abc import Sequence
from itertools import groupby
from math import ceil, floor
from typing import Any, NamedTuple, Protocol

from evalstack.core.results.step_settings import StepSettings
from evalstack.reports.trends import Point

WIDTH, HEIGHT = 520, 170
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 14, 16, 24
_NODE = {"width": 168, "height": 30, "across": 216, "down": 40}


class Dot(NamedTuple):
    """A run's place in a chart. A gap has no height."""

    x: float
    y: float | None
    point: Point


class Stretch(NamedTuple):
    """Runs in a row that all have a whole figure, as the points of a polyline and of a polygon."""

    line: str
    band: str


class Trend:
    """A chart of a metric's points. The axis spans the intervals and the limits, in steps of a twentieth."""

    def __init__(self, points: Sequence[Point]) -> None:
        bounds = [bound for point in points for bound in (*_bounds(point), *point.limits)] or [0, 1]
        low, high = floor(min(bounds) * 20 + 1e-9) / 20, ceil(max(bounds) * 20 - 1e-9) / 20
        self._low, self._high = (low, high) if high > low else (low - 0.05, high) if high >= 1 else (low, high + 0.05)
        self._step = (WIDTH - _LEFT - _RIGHT) / len(points)
        self.floor = HEIGHT - _BOTTOM
        self.dots = [
            Dot(round(_LEFT + (at + 0.5) * self._step, 1), None if point.value is None else self.y(point.value), point)
            for at, point in enumerate(points)
        ]

    def y(self, value: float) -> float:
        return round(self.floor - (self.floor - _TOP) * (value - self._low) / (self._high - self._low), 1)

    @property
    def ticks(self) -> list[float]:
        return [self._low, (self._low + self._high) / 2, self._high]

    @property
    def stretches(self) -> list[Stretch]:
        """A gap or a partial figure ends one."""
        runs = groupby(self.dots, lambda dot: dot.y is not None and not dot.point.is_partial)
        return [self._stretch(list(dots)) for is_whole, dots in runs if is_whole]

    @property
    def limits(self) -> str:
        """A path with each run's limits, as wide as the run's share of the chart."""
        half = self._step / 2
        return " ".join(
            f"M{dot.x - half:.1f},{self.y(limit)} h{self._step:.1f}" for dot in self.dots for limit in dot.point.limits
        )

    def _stretch(self, dots: list[Dot]) -> Stretch:
        lower, upper = ([f"{dot.x},{self.y(_bounds(dot.point)[side])}" for dot in dots] for side in (0, -1))
        return Stretch(" ".join(f"{dot.x},{dot.y}" for dot in dots), " ".join([*lower, *reversed(upper)]))


def _bounds(point: Point) -> Sequence[float]:
    if point.result is None or point.result.value is None:
        return ()
    return point.result.ci if point.result.ci and not point.is_partial else (point.result.value,)


class PlannedStep(Protocol):
    """What the graph needs of a run's step."""

    @property
    def settings(self) -> StepSettings: ...

    @property
    def layer(self) -> str | None: ...


def graph(steps: Sequence[PlannedStep]) -> dict[str, Any]:
    """Each step stands one column to the right of the last that it waits for."""
    nodes: dict[str, dict[str, Any]] = {"": {"label": "cases", "column": 0, "row": 0, "after": [], "layer": None}}
    for step in steps:
        after = step.settings.after or [""]
        column = 1 + max(nodes[name]["column"] for name in after)
        row = sum(node["column"] == column for node in nodes.values())
        nodes[step.settings.name] = {
            "label": step.settings.name,
            "column": column,
            "row": row,
            "after": after,
            "layer": step.layer,
        }
    for node in nodes.values():
        node |= {"x": 1 + node["column"] * _NODE["across"], "y": 1 + node["row"] * _NODE["down"]}
    return {
        "nodes": list(nodes.values()),
        "edges": [_curve(nodes[name], node) for node in nodes.values() for name in node["after"]],
        "box": _NODE,
        "width": max(node["x"] for node in nodes.values()) + _NODE["width"] + 1,
        "height": max(node["y"] for node in nodes.values()) + _NODE["height"] + 1,
    }


def _curve(source: dict[str, Any], node: dict[str, Any]) -> str:
    start, (above, below) = source["x"] + _NODE["width"], (each["y"] + _NODE["height"] / 2 for each in (source, node))
    bend = node["x"] - (_NODE["across"] - _NODE["width"]) / 2
    return f"M{start},{above} H{2 * bend - node['x']} C{bend},{above} {bend},{below} {node['x']},{below}"
