"""Draws the speed chart as SVG, from what the step benchmarks' `--json` wrote."""

from __future__ import annotations

import math
import statistics
from html import escape

from steps.case import BEST, EAGER, RUNTIME
from tables import Report

# Each of these colours has a contrast of over 3:1 on a white page and on a near-black one.
SERIES = {EAGER: "#8b949e", BEST: "#2f81f7", RUNTIME: "#bf6a02"}
INK = "#768390"

WIDTH, LABELS, PLOT = 720, 200, 470
BAR, GAP, HEADING = 13, 8, 28

# By device, by group of cases, and by series: the geometric mean of the group's ratios.
Ratios = dict[str, dict[str, dict[str, float]]]


def machine(report: Report) -> str:
    instructions = f" with {report['instructions']}" if "instructions" in report else ""
    return f"{report['device']}{instructions}, {report['threads']} threads"


def group_ratios(reports: list[Report]) -> Ratios:
    """A group has each series that was timed in all its cases."""
    cases = {
        (machine(report), case["group"], case["name"]): case["ratios"]
        for report in reports
        for case in report["cases"]
    }
    ratios: Ratios = {}
    for device, group, _ in cases:
        members = [case for key, case in cases.items() if key[:2] == (device, group)]
        means = {
            series: statistics.geometric_mean(case[series] for case in members)
            for series in SERIES
            if all(case[series] for case in members)
        }
        if means:
            ratios.setdefault(device, {})[group] = means
    if not ratios:
        raise SystemExit("bench: no case has times of both Weft and a peer to chart")
    return ratios


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style and " " + style}>{escape(words)}</text>'


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR}" fill="{colour}"/>'


def draw(ratios: Ratios) -> str:
    rows = [row for groups in ratios.values() for row in groups.values()]
    scale = PLOT / math.ceil(max(ratio for row in rows for ratio in row.values()))
    parts = [_text(0, 15, "Weft's speed over that of")]
    drawn = [(name, colour) for name, colour in SERIES.items() if any(name in row for row in rows)]
    for i, (series, colour) in enumerate(drawn):
        x = LABELS + 140 * i
        parts += [_bar(x, 4, BAR, colour), _text(x + BAR + 6, 15, series)]
    y = HEADING
    for device, groups in ratios.items():
        parts.append(_text(0, y + 18, device, 'font-weight="bold"'))
        y += HEADING
        start = y - 4
        for group, row in groups.items():
            parts.append(
                _text(LABELS - 8, y + (BAR + 1) * len(row) / 2 + 4, group, 'text-anchor="end"')
            )
            for i, (series, ratio) in enumerate(row.items()):
                top = y + i * (BAR + 1)
                parts.append(_bar(LABELS, top, ratio * scale, SERIES[series]))
                label = f"{ratio:.2f}\N{MULTIPLICATION SIGN}"
                parts.append(_text(LABELS + max(ratio, 1) * scale + 5, top + BAR - 2, label))
            y += (BAR + 1) * len(row) + GAP
        level = f"M{LABELS + scale:.1f} {start}V{y - 4}"
        parts.append(f'<path d="{level}" stroke="{INK}" stroke-dasharray="3 3"/>')
        parts.append(_text(LABELS + scale, y + 10, "equal speed", 'text-anchor="middle"'))
        y += 16
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {y}" '
            f'font-family="sans-serif" font-size="13" fill="{INK}" role="img">',
            "<title>Each peer's time over Weft's</title>",
            *parts,
            "</svg>",
        ]
    )
