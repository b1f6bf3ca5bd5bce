"""The geometry of the charts, which the templates draw as SVG."""

from collections.abc import Sequence
from typing import Any

from evalstack.registry.records import (
    StoredStep,
)

WIDTH, HEIGHT = 520, 170
_LEFT, _RIGHT, _TOP, _BOTTOM = 40, 14, 16, 24
_NODE = {"width": 168, "height": 30, "across": 216, "down": 40}


def trend(points: Sequence[Any]) -> dict[str, Any]:
    """The axis spans the intervals, in steps of a twentieth."""
    bounds = [bound for point in points for bound in point.ci or (point.value,)]
    low, high = min(bounds) // 0.05 * 0.05, -(-max(bounds) // 0.05) * 0.05
    low, high = (low, high) if high - low > 0.01 else (min(low, 0.95), min(high + 0.05, 1))

    def x(index: int) -> float:
        return round(_LEFT + (WIDTH - _LEFT - _RIGHT) * (index / (len(points) - 1) if len(points) > 1 else 0.5), 1)

    def y(value: float) -> float:
        return round(HEIGHT - _BOTTOM - (HEIGHT - _TOP - _BOTTOM) * (value - low) / (high - low), 1)

    dots = [{"x": x(index), "y": y(point.value), "point": point} for index, point in enumerate(points)]
    edges = [
        [f"{x(index)},{y((point.ci or (point.value,) * 2)[side])}" for index, point in enumerate(points)]
        for side in (0, 1)
    ]
    return {
        "dots": dots,
        "line": " ".join(f"{dot['x']},{dot['y']}" for dot in dots),
        "band": " ".join([*edges[0], *reversed(edges[1])]),
        "ticks": [{"y": y(value), "label": f"{value:.2f}"} for value in (low, (low + high) / 2, high)],
    }


def graph(steps: Sequence[StoredStep]) -> dict[str, Any]:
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
