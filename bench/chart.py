"""Draws the speed chart as SVG, from what `./dev bench resnet50|models|fusion --json` wrote.

A file holds one report, or a list of them. A case in a later one replaces that in an earlier one.
"""

from __future__ import annotations

import argparse
import json
import math
import statistics
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

# Each of these colours has a contrast of over 3:1 on a white page and on a near-black one.
SERIES = {"PyTorch eager": "#8b949e", "best PyTorch": "#2f81f7"}
INK = "#768390"

WIDTH, LABELS, PLOT = 720, 200, 470
BAR, ROW, HEADING = 13, 36, 28

# By device, by group of cases, and by series: the geometric mean of the group's ratios.
Ratios = dict[str, dict[str, dict[str, float]]]


def _reports(paths: list[Path]) -> Iterator[dict[str, Any]]:
    for path in paths:
        loaded = json.loads(path.read_text())
        for report in loaded if isinstance(loaded, list) else [loaded]:
            if report["errors"]:
                raise SystemExit(f"chart: {path} is of a run that failed: {report['errors'][0]}")
            yield report


def read_ratios(paths: list[Path]) -> Ratios:
    cases = {
        (f"{report['device']}, {report['threads']} threads", case["group"], case["name"]): case
        for report in _reports(paths)
        for case in report["cases"]
        if all(case["ratios"][series] for series in SERIES)
    }
    ratios: Ratios = {}
    for device, group, _ in cases:
        members = [case for key, case in cases.items() if key[:2] == (device, group)]
        ratios.setdefault(device, {})[group] = {
            series: statistics.geometric_mean(case["ratios"][series] for case in members)
            for series in SERIES
        }
    return ratios


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style and " " + style}>{escape(words)}</text>'


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR}" fill="{colour}"/>'


def draw(ratios: Ratios) -> str:
    rows = [row for groups in ratios.values() for row in groups.values()]
    scale = PLOT / math.ceil(max(ratio for row in rows for ratio in row.values()))
    parts = [_text(0, 15, "Weft's speed over that of")]
    for i, (series, colour) in enumerate(SERIES.items()):
        x = LABELS + 140 * i
        parts += [_bar(x, 4, BAR, colour), _text(x + BAR + 6, 15, series)]
    y = HEADING
    for device, groups in ratios.items():
        parts.append(_text(0, y + 18, device, 'font-weight="bold"'))
        y += HEADING
        level = f"M{LABELS + scale:.1f} {y - 4}v{ROW * len(groups)}"
        for group, row in groups.items():
            parts.append(_text(LABELS - 8, y + BAR + 5, group, 'text-anchor="end"'))
            for i, (series, ratio) in enumerate(row.items()):
                top = y + i * (BAR + 1)
                parts.append(_bar(LABELS, top, ratio * scale, SERIES[series]))
                label = f"{ratio:.2f}\N{MULTIPLICATION SIGN}"
                parts.append(_text(LABELS + max(ratio, 1) * scale + 5, top + BAR - 2, label))
            y += ROW
        parts.append(f'<path d="{level}" stroke="{INK}" stroke-dasharray="3 3"/>')
        parts.append(_text(LABELS + scale, y + 10, "equal speed", 'text-anchor="middle"'))
        y += 16
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {y}" '
            f'font-family="sans-serif" font-size="13" fill="{INK}" role="img">',
            "<title>PyTorch's time over Weft's</title>",
            *parts,
            "</svg>",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="JSON")
    ratios = read_ratios(parser.parse_args().files)
    if not ratios:
        raise SystemExit("chart: no case has times of both Weft and PyTorch eager")
    print(draw(ratios))


if __name__ == "__main__":
    main()
