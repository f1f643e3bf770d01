"""Plotly's figures as plain dicts. Its Python classes would take longer to import than the page takes to build."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...records import Array

Json = dict[str, Any]
# Okabe and Ito's, which stay apart in all common kinds of colour blindness. No chart relies on colour alone.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, ORANGE = COLOURS[:2]
GREY, INK = "#8a929c", "#1c2430"
DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot")
# As shares of an axis's length.
_AXIS_PADDING, _MAX_END_TICK_DISTANCE, _MIN_TICK_DISTANCE = 0.06, 0.05, 0.18


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    data: list[Json]
    layout: Json = field(default_factory=dict)
    height: int = 300


def label(text: object, most: int = 22) -> str:
    """Plotly reads some HTML in every text."""
    shown = str(text)
    return html.escape(shown if len(shown) <= most else shown[: most - 1] + "…", quote=False)


def values(numbers: Sequence[float] | Array) -> list[float | None]:
    """With no more digits than a chart can use. A gap breaks a line."""
    return [float(f"{each:.6g}") if abs(each) < np.inf else None for each in np.asarray(numbers, float).tolist()]


def spaced(count: int, most: int) -> Array:
    """At most so many places, with the first and the last."""
    return np.arange(count) if count <= most else np.linspace(0, count - 1, most).round().astype(int)


def line(x: Any, y: Any, name: str, colour: str, width: float = 2, dash: str = "solid", **more: Any) -> Json:
    style = {"color": colour, "width": width, "dash": dash, "shape": more.pop("shape", "linear")}
    return {"x": values(x), "y": values(y), "name": name, "mode": "lines", "line": style, **more}


def dots(x: Any, y: Any, name: str, colour: str, size: float = 7, symbol: str = "circle", **more: Any) -> Json:
    marker = {"color": colour, "size": size, "symbol": symbol}
    return {"x": values(x), "y": values(y), "name": name, "mode": "markers", "marker": marker, **more}


def guide(x: Any, y: Any) -> Json:
    return line(x, y, "", GREY, 1, "dash", showlegend=False, hoverinfo="skip")


def upright(x: float, colour: str = GREY, dash: str = "dot") -> Json:
    style = {"color": colour, "width": 1, "dash": dash}
    return {"type": "line", "x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper", "line": style}


def axes(x: str, y: str, xaxis: Json | None = None, yaxis: Json | None = None, **more: Any) -> Json:
    return {"xaxis": {"title": {"text": x}} | (xaxis or {}), "yaxis": {"title": {"text": y}} | (yaxis or {}), **more}


def named(names: Sequence[object], downwards: bool = False, most: int = 22) -> Json:
    """An axis whose places 0, 1, 2 have these names."""
    ends = [-0.5, len(names) - 0.5]
    ticks = {"tickvals": list(range(len(names))), "ticktext": [label(name, most) for name in names]}
    return ticks | {"range": ends[::-1] if downwards else ends, "showgrid": False}


def logarithmic(low: float, high: float, label_ends: bool = False) -> Json:
    """With a few round ticks. Plotly's own crowd a small chart."""
    if high < 1.5 * low:
        return {"type": "log"}
    decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
    for steps in ([1, 1.5, 2, 3, 4, 6, 8], [1, 2, 5], [1, 3], [1]):
        ticks = [float(tick) for tick in np.outer(decades, steps).ravel() if low <= tick <= high]
        if len(ticks) <= 5:
            break
    ticks, span = ticks[:: len(ticks) // 6 + 1], math.log(high / low)
    for end in (low, high) if label_ends or len(ticks) < 2 else ():
        distances = [abs(math.log(tick / end)) / span for tick in ticks]
        if min(distances, default=1) > _MAX_END_TICK_DISTANCE:
            kept = [tick for tick, distance in zip(ticks, distances, strict=True) if distance > _MIN_TICK_DISTANCE]
            ticks = sorted([*kept, float(f"{end:.2g}")])
    return {"type": "log", "tickvals": ticks, "ticktext": [f"{tick:g}" for tick in ticks]}


def fit_axis(low: float, high: float, is_log: bool) -> Json:
    """An axis for just this range. If logarithmic, it has a tick at each end, where the best point lies."""
    if not low < high < math.inf:
        return {}
    start, stop = (math.log10(low), math.log10(high)) if is_log else (low, high)
    padding = _AXIS_PADDING * (stop - start)
    return (logarithmic(low, high, label_ends=True) if is_log else {}) | {
        "range": [float(start - padding), float(stop + padding)]
    }
