"""The geometry of the charts, which the templates draw as SVG."""

from collections.abc import Sequence
from itertools import groupby
from math import ceil, floor
from typing import NamedTuple, Protocol

from evalstack.core.results.step_settings import StepSettings
from evalstack.reports.trends import Point

WIDTH, HEIGHT = 520, 170
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 14, 16, 24
_GAP_ACROSS, _GAP_DOWN = 48, 10  # between the nodes of a plan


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


class Box(NamedTuple):
    """The size of a node."""

    width: int
    height: int


_BOX = Box(168, 30)


class Node(NamedTuple):
    """A step in the graph of a plan, or the cases that all steps start from."""

    label: str
    layer: str | None
    column: int
    row: int

    @property
    def x(self) -> int:
        return 1 + self.column * (_BOX.width + _GAP_ACROSS)

    @property
    def y(self) -> int:
        return 1 + self.row * (_BOX.height + _GAP_DOWN)


class Graph(NamedTuple):
    """A plan as it is drawn."""

    nodes: list[Node]
    edges: list[str]  # as SVG paths
    box: Box
    width: int
    height: int


def graph(steps: Sequence[PlannedStep]) -> Graph:
    """Lay out a plan. Each step stands one column to the right of the last that it waits for."""
    cases, edges = Node("cases", None, 0, 0), []
    by_name: dict[str, Node] = {}
    for step in steps:
        sources = [by_name[name] for name in step.settings.after] or [cases]
        column = 1 + max(source.column for source in sources)
        row = sum(other.column == column for other in by_name.values())
        by_name[step.settings.name] = node = Node(step.settings.name, step.layer, column, row)
        edges += [_curve(source, node) for source in sources]
    nodes = [cases, *by_name.values()]
    right, bottom = max(node.x for node in nodes) + _BOX.width, max(node.y for node in nodes) + _BOX.height
    return Graph(nodes, edges, _BOX, right + 1, bottom + 1)


def _curve(source: Node, node: Node) -> str:
    """Straight on from the source, and then bending within the gap before the node."""
    start_y, end_y = source.y + _BOX.height / 2, node.y + _BOX.height / 2
    bend = node.x - _GAP_ACROSS / 2
    straight = f"M{source.x + _BOX.width},{start_y} H{node.x - _GAP_ACROSS}"
    return f"{straight} C{bend},{start_y} {bend},{end_y} {node.x},{end_y}"
