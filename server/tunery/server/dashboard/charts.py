"""Plotly figures for the pages' data. static/dashboard.js adds the colours and fonts of the reader's theme."""

import html
import math
import textwrap
from collections.abc import Sequence
from typing import Any

from tunery.server.dashboard.formats import time
from tunery.server.dashboard.query import Data

_GAINS = {"gain_over_default": "over the default", "gain_over_baseline": "over the baseline"}


def roofline(results: Sequence[Data]) -> Data:
    """For one hardware class. Workers measure no bandwidth, so the slope is the most that any of these reached."""
    bandwidth = max(each["bytes"] / each["microseconds"] / 1e3 for each in results)
    plotted = [each for each in results if each["gflops"]]
    intensities = [each["flops"] / each["bytes"] for each in plotted]
    traces = []
    if peak := max(each["peak_gflops"] or 0 for each in plotted):
        ridge = peak / bandwidth
        left, right = min(*intensities, ridge) / 2, max(*intensities, ridge) * 2
        name = f"{peak:,.0f} GFLOP/s peak, {bandwidth:,.0f} GB/s seen"
        traces.append(_line([left, ridge, right], [left * bandwidth, peak, peak], name, dash="dot"))
    traces.insert(0, _results(plotted, intensities, [each["gflops"] for each in plotted], "winners"))
    return _figure(traces, _axis("FLOP per byte", log=True), _axis("GFLOP/s", log=True))


def gains(results: Sequence[Data]) -> Data:
    traces = []
    for field, name in _GAINS.items():
        if known := sorted((each for each in results if each[field]), key=lambda each: each[field]):
            shares = [100 * (rank + 0.5) / len(known) for rank in range(len(known))]
            traces.append(_results(known, shares, [each[field] for each in known], name))
    x = _axis("results, by gain", range=[0, 100], ticksuffix="%")
    return _figure(traces, x, _axis("times as fast", rangemode="tozero"))


def progress(trials: Sequence[Data]) -> Data:
    """Only a checked config can win, so only those move the line."""
    timed = [trial for trial in trials if trial["microseconds"] and trial["status"] in ("correct", "unchecked")]
    best, steps = math.inf, []
    for trial in timed:
        if trial["status"] == "correct":
            best = min(best, trial["microseconds"])
        steps.append(best if best < math.inf else None)
    seconds = [trial["seconds"] for trial in timed]
    labels = [_label(trial["choice"], time(trial["microseconds"])) for trial in timed]
    points = _points(seconds, [trial["microseconds"] for trial in timed], "trials", labels)
    traces = [points, _line(seconds, steps, "best checked so far", shape="hv")]
    return _figure(traces, _axis("seconds of tuning", rangemode="tozero"), _axis("microseconds", log=True))


def parameters(found: Sequence[Data]) -> Data:
    rising = found[::-1]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [100 * (each["cost"] - 1) for each in rising],
        "y": [_label(each["name"]) for each in rising],
        "hoverinfo": "x",
        "showlegend": False,
    }
    return _figure([bars], _axis("lost with another value", ticksuffix="%", rangemode="tozero"), {"type": "category"})


def _results(results: Sequence[Data], x: Sequence[float], y: Sequence[float], name: str) -> Data:
    labels = [_label(each["problem"], f"{each['solver']}, {time(each['microseconds'])}") for each in results]
    return {**_points(x, y, name, labels), "customdata": [each["key"] for each in results]}


def _points(x: Sequence[float], y: Sequence[float], name: str, labels: Sequence[str]) -> Data:
    marker = {"size": 7, "opacity": 0.75}
    return {"mode": "markers", "x": x, "y": y, "name": name, "hovertext": labels, "hoverinfo": "text", "marker": marker}


def _line(x: Sequence[float], y: Sequence[float | None], name: str, **style: str) -> Data:
    return {"mode": "lines", "x": x, "y": y, "name": name, "line": {"width": 2, **style}, "hoverinfo": "skip"}


def _label(*texts: str) -> str:
    """Plotly reads links and styles in its labels."""
    return "<br>".join(html.escape(line, quote=False) for text in texts for line in textwrap.wrap(text, 48))


def _axis(title: str, *, log: bool = False, **more: Any) -> Data:
    return {"title": {"text": title}, **({"type": "log", "tickformat": ",~r", "dtick": "D2"} if log else {}), **more}


def _figure(traces: Sequence[Data], x: Data, y: Data) -> Data:
    return {"data": traces, "layout": {"xaxis": x, "yaxis": y}}
