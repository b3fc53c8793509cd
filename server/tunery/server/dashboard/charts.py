"""Plotly figures for the pages' data. static/dashboard.js adds the colours and fonts of the reader's theme."""

import html
import math
import textwrap
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from tunery.server.dashboard.formats import time
from tunery.server.dashboard.query import Data
from tunery.store.standings import MAX_CREDIBLE_GAIN

_DOUBT = "\N{ALMOST EQUAL TO}"
_GAINS = {"gain_over_default": "over the default", "gain_over_baseline": "over the baseline"}


def on_roofline(results: Sequence[Data]) -> list[Data]:
    """Those whose problems count their work and their bytes."""
    return [each for each in results if each["gflops"] and each["bytes"]]


def roofline(results: Sequence[Data]) -> Data:
    """For one hardware class. Workers measure no bandwidth, so the slope is the most that any of these reached."""
    bandwidth = max(each["bytes"] / each["microseconds"] / 1e3 for each in results)
    plotted = on_roofline(results)
    intensities, speeds = [each["flops"] / each["bytes"] for each in plotted], [each["gflops"] for each in plotted]
    traces = [_results(plotted, intensities, speeds, "winners")]
    if peak := max(each["peak_gflops"] or 0 for each in plotted):
        ridge = peak / bandwidth
        left, right = min(*intensities, ridge) / 2, max(*intensities, ridge) * 2
        name = f"{peak:,.0f} GFLOP/s peak, {bandwidth:,.0f} GB/s seen"
        traces.append(_line([left, ridge, right], [left * bandwidth, peak, peak], name, dash="dot"))
    return _figure(traces, _log_axis("FLOP per byte", traces, "x"), _log_axis("GFLOP/s", traces, "y"))


def gains(results: Sequence[Data]) -> Data:
    """One gain past belief would flatten all others, so it is left to the table."""
    traces = []
    for field, name in _GAINS.items():
        credible = (each for each in results if each[field] and each[field] <= MAX_CREDIBLE_GAIN)
        if known := sorted(credible, key=lambda each: each[field]):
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
    labels = [_label(trial["choice"], _timing(trial)) for trial in timed]
    points = _points(timed, seconds, [trial["microseconds"] for trial in timed], "trials", labels)
    traces = [points, _line(seconds, steps, "best checked so far", shape="hv")]
    return _figure(traces, _axis("seconds of tuning", rangemode="tozero"), _log_axis("microseconds", traces, "y"))


def parameters(found: Sequence[Data]) -> Data:
    rising = found[::-1]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [100 * (each["cost"] - 1) for each in rising],
        "y": [_label(_DOUBT * each["disturbed"] + each["name"]) for each in rising],
        "hoverinfo": "x",
        "showlegend": False,
    }
    x = _axis("lost with another value", ticksuffix="%", rangemode="tozero")
    return _figure([bars], x, {"type": "category", "dtick": 1})


def _results(results: Sequence[Data], x: Sequence[float], y: Sequence[float], name: str) -> Data:
    labels = [_label(each["problem"], each["target"]["name"], f"{each['solver']}, {_timing(each)}") for each in results]
    links = [f"/problems/{quote(each['key'])}?target={quote(each['target']['name'])}" for each in results]
    return {**_points(results, x, y, name, labels), "customdata": links}


def _points(timed: Sequence[Data], x: Sequence[float], y: Sequence[float], name: str, labels: Sequence[str]) -> Data:
    marker = {"size": 8, "symbol": ["circle-open" if each["disturbed"] else "circle" for each in timed]}
    return {"mode": "markers", "x": x, "y": y, "name": name, "hovertext": labels, "hoverinfo": "text", "marker": marker}


def _line(x: Sequence[float], y: Sequence[float | None], name: str, **style: str) -> Data:
    return {"mode": "lines", "x": x, "y": y, "name": name, "line": {"width": 2, **style}, "hoverinfo": "skip"}


def _timing(timed: Data) -> str:
    return _DOUBT * bool(timed["disturbed"]) + time(timed["microseconds"])


def _label(*texts: str) -> str:
    """Plotly reads links and styles in its labels."""
    return "<br>".join(html.escape(line, quote=False) for text in texts for line in textwrap.wrap(text, 40))


def _axis(title: str, **more: Any) -> Data:
    return {"title": {"text": title}, **more}


def _log_axis(title: str, traces: Sequence[Data], side: str) -> Data:
    """Ticks at 1, 2 and 5 could all miss a narrow range, so that gets an even scale, and would crowd a wide one."""
    values = [value for trace in traces for value in trace[side] if value] or [1]
    span = max(values) / min(values)
    if span < 10:
        return _axis(title, tickformat=",~r")
    return _axis(title, type="log", tickformat=",~r", dtick="D2" if span < 300 else 1)


def _figure(traces: Sequence[Data], x: Data, y: Data) -> Data:
    return {"data": traces, "layout": {"xaxis": x, "yaxis": y}}
