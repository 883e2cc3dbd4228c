"""Writes what the benchmarks' `--json` recorded into pages, and draws the chart.

A page names each table that it wants. What lies between the two comments is replaced:

    <!-- bench: TABLE [ROW or SUITE]... -->
    <!-- /bench -->
"""

from __future__ import annotations

import argparse
import json
import re
import textwrap
from pathlib import Path
from typing import Any

import chart
from harness import SIMULATED_NAME
from tables import STEP_TABLES, SUITE_TABLES, Report, Row

_OPENING = "<!-- bench:"
_BLOCK = re.compile(
    rf"({_OPENING} ([^\n]*?) -->\n)(?:(?!{_OPENING}).)*?(<!-- /bench -->)", re.DOTALL
)

# The peers whose versions a report may give, by its keys for them.
_PEERS = {"pytorch": "PyTorch", "openvino": "OpenVINO", "onnxruntime": "ONNX Runtime"}


def _why_unusable(report: Any) -> str | None:
    if not isinstance(report, dict) or not {"commit", "suite", "cases"} <= report.keys():
        return "it is not what a benchmark's --json writes"
    if report["errors"]:
        return f"its run failed: {report['errors'][0]}"
    if report["commit"] == "unknown" or report["commit"].endswith("-dirty"):
        return "it did not measure a commit as that stands"
    return "its run was simulated" if report["device"] == SIMULATED_NAME else None


def _read_reports(paths: list[Path]) -> list[Report]:
    """A later run of the same command replaces an earlier one."""
    reports = {}
    for path in paths:
        try:
            report = json.loads(path.read_text(encoding="utf-8"))
        except (OSError, ValueError) as error:
            raise SystemExit(f"write_tables: cannot read {path}: {error}") from error
        if reason := _why_unusable(report):
            raise SystemExit(f"write_tables: cannot use {path}: {reason}")
        reports[report["command"]] = report
    for fact in ("commit", "device"):
        if len(values := sorted({report[fact] for report in reports.values()})) > 1:
            raise SystemExit(f"write_tables: the runs differ in their {fact}: {', '.join(values)}")
    return list(reports.values())


def _markdown(rows: list[Row]) -> str:
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [headings, *([row.get(heading, "-") for heading in headings] for row in rows)]
    first, *rest = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([first, "|---" * len(headings) + "|", *rest])


def _origin(reports: list[Report]) -> str:
    first = reports[0]
    peers = dict.fromkeys(
        f"{name} {report[key]}"
        for key, name in _PEERS.items()
        for report in reports
        if key in report
    )
    text = f"Measured on {chart.machine(first)}, at commit {first['commit']} on {first['date']}. "
    return textwrap.fill(f"{text}The peers: {', '.join(peers)}.", 100, break_on_hyphens=False)


def _name(report: Report) -> str:
    """What a page calls it."""
    return str(report.get("row", report["suite"]))


def _choose(request: str, words: list[str], reports: list[Report]) -> list[Report]:
    """The word `avx2` chooses the runs with `--avx2`, and its absence the others."""
    names = [word for word in words if word != "avx2"]
    chosen = [each for each in reports if each.get("kept_to_avx2", False) == ("avx2" in words)]
    if missing := [name for name in names if name not in map(_name, chosen)]:
        raise ValueError(f"'{request}' needs the results of {', '.join(missing)}")
    return [each for name in names for each in chosen if _name(each) == name] if names else chosen


def _block(request: str, reports: list[Report]) -> str:
    name, *words = request.split()
    if name in STEP_TABLES:
        table = STEP_TABLES[name]
        chosen = [report for report in _choose(request, words, reports) if "groups" in report]
        chosen = [report for report in chosen if table(report)]
    elif name in SUITE_TABLES:
        table = SUITE_TABLES[name]
        chosen = _choose(request, [name.partition("-")[0]], reports)
    elif name in ("origin", "commands"):
        chosen = _choose(request, words, reports) if words else reports
    else:
        known = ", ".join([*STEP_TABLES, *SUITE_TABLES, "origin", "commands"])
        raise ValueError(f"there is no table '{name}', only {known}")
    if not chosen:
        raise ValueError(f"the results hold nothing for '{request}'")
    if name == "origin":
        return _origin(chosen)
    if name == "commands":
        return "\n".join(["```sh", *(report["command"] for report in chosen), "```"])
    return _markdown([row for report in chosen for row in table(report)])


def fill(page: str, reports: list[Report]) -> str:
    filled, count = _BLOCK.subn(lambda m: f"{m[1]}\n{_block(m[2], reports)}\n\n{m[3]}", page)
    if count == 0 or count != page.count(_OPENING):
        raise ValueError("each table needs `<!-- bench: TABLE -->` and then `<!-- /bench -->`")
    return filled


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path, metavar="JSON")
    parser.add_argument("--pages", nargs="+", type=Path, default=[], metavar="PAGE")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="of the runs of `speed`")
    parser.add_argument("--print", action="store_true", help="show the text, and change no file")
    options = parser.parse_args()
    if not options.pages and not options.chart:
        parser.error("give --pages or --chart")
    reports = _read_reports(options.files)
    texts = {}
    for page in options.pages:
        try:
            texts[page] = fill(page.read_text(encoding="utf-8"), reports)
        except (OSError, ValueError) as error:
            raise SystemExit(f"write_tables: {page}: {error}") from error
    if options.chart:
        headline = [r for r in reports if r["suite"] == "speed" and not r["kept_to_avx2"]]
        texts[options.chart] = chart.draw(chart.group_ratios(headline)) + "\n"
    for path, text in texts.items():
        if options.print:
            print(f"=== {path}\n\n{text}")
        else:
            path.write_text(text, encoding="utf-8")
            print(f"Wrote {path}")


if __name__ == "__main__":
    main()
