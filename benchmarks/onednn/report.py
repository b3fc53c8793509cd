"""Turns the output of compare.py into a Markdown table, the list of losses and a chart."""

import argparse
import math
import re
import statistics
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

import suite

import tunery
from tunery.native.machine import local_target
from tunery.native.peak import measure_peaks

LINE = re.compile(r"^(\S+) +(.+?) +oneDNN +([\d.]+) us +tunery +([\d.]+) us +([\d.]+)x", re.MULTILINE)
WIDTH, LEFT, ROW = 760, 150, 26


class Result(NamedTuple):
    name: str
    ratio: float
    share_of_peak: float


def read_results(text: str) -> dict[str, list[Result]]:
    cases = {(case.group, case.name): case for case in suite.cases()}
    peaks = measure_peaks(local_target())
    groups = defaultdict(list)
    for group, name, _, microseconds, ratio in LINE.findall(text):
        (problem,) = tunery.parse(cases[group, name].line)
        peak = peaks[next(iter(problem.inputs.values())).type]
        groups[group].append(Result(name, float(ratio), problem.flops / float(microseconds) / 1e3 / peak))
    return groups


def mean_ratio(results: list[Result]) -> float:
    return statistics.geometric_mean(result.ratio for result in results)


def table(groups: dict[str, list[Result]]) -> str:
    lines = ["| group | cases | speed-up | worst | best | losses | of peak |", "|---|--:|--:|--:|--:|--:|--:|"]
    for group, results in groups.items():
        ratios, shares = [result.ratio for result in results], [result.share_of_peak for result in results]
        share = f"{statistics.geometric_mean(shares):.0%}" if all(shares) else ""
        spread = f"{min(ratios):.2f} | {max(ratios):.2f} | {sum(ratio < 1 for ratio in ratios)}"
        lines.append(f"| {group} | {len(results)} | **{mean_ratio(results):.2f}** | {spread} | {share} |")
    overall = statistics.geometric_mean(map(mean_ratio, groups.values()))
    lines += ["", f"Over all groups: {overall:.2f}.", "", "| loss | case | speed-up |", "|---|---|--:|"]
    losses = sorted(
        (result.ratio, group, result.name) for group in groups for result in groups[group] if result.ratio < 1
    )
    return "\n".join(lines + [f"| {group} | `{name}` | {ratio:.2f} |" for ratio, group, name in losses])


def chart(groups: dict[str, list[Result]]) -> str:
    """One dot per case and one bar per group's mean, on a logarithmic axis."""
    ratios = [result.ratio for results in groups.values() for result in results]
    low, high = min(0.7, *ratios) / 1.05, max(2, *ratios) * 1.1
    bottom = 34 + ROW * len(groups)

    def x(ratio: float) -> int:
        return round(LEFT + (WIDTH - LEFT - 20) * math.log(ratio / low) / math.log(high / low))

    parts = ['<rect width="100%" height="100%" fill="white"/>']
    parts.append(
        f'<text x="{LEFT}" y="18">oneDNN\'s time over tunery\'s: each case, and each group\'s geometric mean</text>'
    )
    for tick in (tick for tick in (0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8) if low < tick < high):
        parts.append(f'<path d="M{x(tick)} 30V{bottom}" stroke="{"#333" if tick == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x(tick)}" y="{bottom + 16}" text-anchor="middle">{tick}&#215;</text>')
    for row, (group, results) in enumerate(sorted(groups.items(), key=lambda item: -mean_ratio(item[1]))):
        y = 46 + ROW * row
        parts.append(f'<text x="{LEFT - 10}" y="{y + 4}" text-anchor="end">{escape(group)}</text>')
        for result in results:
            colour = "#1f6fb2" if result.ratio >= 1 else "#d1495b"
            parts.append(f'<circle cx="{x(result.ratio)}" cy="{y}" r="4" fill="{colour}" fill-opacity="0.5"/>')
        parts.append(f'<path d="M{x(mean_ratio(results))} {y - 9}v18" stroke="#111" stroke-width="3"/>')
    size = f'width="{WIDTH}" height="{bottom + 26}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the output of compare.py on this machine")
    parser.add_argument("--chart", type=Path, help="where to write an SVG")
    options = parser.parse_args()
    groups = read_results(options.results.read_text())
    if not groups:
        parser.error(f"{options.results} has no results")
    print(table(groups))
    if options.chart:
        options.chart.write_text(chart(groups))


if __name__ == "__main__":
    main()
