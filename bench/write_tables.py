"""Writes what the step benchmarks' `--json` recorded into pages, and draws the chart.

A page names each table that it wants. What lies between the two comments is replaced:

    <!-- bench: TABLE [ROW or SUITE]... -->
    <!-- /bench -->
"""

from __future__ import annotations

import argparse
import re
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import chart
from chart import Report, read_reports
from ratios import describe
from steps.case import BEST_PEER
from steps.peers import WEFT
from steps.report import format_ms

_OPENING = "<!-- bench:"
_BLOCK = re.compile(
    rf"({_OPENING} ([^\n]*?) -->\n)(?:(?!{_OPENING}).)*?(<!-- /bench -->)", re.DOTALL
)

# A table's row: its cells by their headings.
Row = dict[str, str]


def _ratio(value: float, interval: Sequence[float] | None, least: float | None = None) -> str:
    return describe(value, interval) + (" ❌" if least and value < least else "")


def _summary(report: Report) -> list[Row]:
    rows = []
    for group in report["groups"]:
        least_mean, least = group["target"].get("geometric_mean"), group["target"].get("each")
        rows.append(
            {
                "Work": group["name"],
                "Geometric mean": _ratio(**group["geometric_mean"], least=least_mean),
                "Lowest": _ratio(**group["lowest"], least=least),
                "Targets": ", ".join(f"{x:g}" if x else "-" for x in (least_mean, least)),
            }
        )
    return rows


def _cases(report: Report) -> list[Row]:
    return [
        {
            "Case": case["name"],
            "Weft, ms": format_ms(case["sides"][WEFT]["mean_ms"]),
            "Best peer": peer,
            "Its ms": format_ms(case["sides"][peer]["mean_ms"]),
            "Ratio": _ratio(case["ratios"][BEST_PEER], case["intervals"][BEST_PEER]),
        }
        for case in report["cases"]
        if (peer := case["best_peer"])
    ]


def _peers(report: Report) -> list[Row]:
    return [
        {
            "Case": case["name"],
            f"{WEFT}, ms": format_ms(case["sides"][WEFT]["mean_ms"]),
            **{n: format_ms(side["mean_ms"]) for n, side in case["sides"].items() if n != WEFT},
            **dict.fromkeys(case["left_out"], "left out"),
        }
        for case in report["cases"]
    ]


def _memory(report: Report) -> list[Row]:
    def row(case: dict[str, Any], peer: str) -> Row:
        ours, theirs = (case["sides"][side]["memory_bytes"]["net"] for side in (WEFT, peer))
        return {
            "Case": case["name"],
            "Weft, MiB": f"{ours / 2**20:,.0f}",
            "Leanest PyTorch": peer,
            "Its MiB": f"{theirs / 2**20:,.0f}",
            "Share": f"{ours / theirs:.2f}",
        }

    return [row(case, peer) for case in report["cases"] if (peer := case["leanest_pytorch"])]


def _first_step(report: Report) -> list[Row]:
    return [
        {
            "Case": case["name"],
            **{f"Extra s, {state} cache": f"{seconds:.2f}" for state, seconds in extra.items()},
        }
        for case in report["cases"]
        if (extra := case["first_step_extra_s"])
    ]


TABLES: dict[str, Callable[[Report], list[Row]]] = {
    "summary": _summary,
    "cases": _cases,
    "peers": _peers,
    "memory": _memory,
    "first-step": _first_step,
}


def _markdown(rows: list[Row]) -> str:
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [headings, *([row.get(heading, "-") for heading in headings] for row in rows)]
    first, *rest = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([first, "|---" * len(headings) + "|", *rest])


def _origin(report: Report) -> str:
    return (
        f"on {chart.machine(report)}, at commit {report['commit']} on {report['date']}, "
        f"beside PyTorch {report['pytorch']}"
    )


def _name(report: Report) -> str:
    """What a page calls it."""
    return str(report.get("row", report["suite"]))


def _block(request: str, reports: list[Report]) -> str:
    """The word `avx2` chooses the runs with `--avx2`, and its absence the others."""
    table, *words = request.split()
    if table not in TABLES:
        raise ValueError(f"there is no table '{table}', only {', '.join(TABLES)}")
    names = [word for word in words if word != "avx2"]
    # A later run of the same command replaces an earlier one.
    latest = {report["command"]: report for report in reports}.values()
    chosen = [report for report in latest if report["kept_to_avx2"] == ("avx2" in words)]
    if missing := [name for name in names if name not in map(_name, chosen)]:
        raise ValueError(f"'{request}' needs the results of {', '.join(missing)}")
    if names:
        chosen = [report for name in names for report in chosen if _name(report) == name]
    chosen = [report for report in chosen if TABLES[table](report)]
    if not chosen:
        raise ValueError(f"the results hold nothing for '{request}'")
    rows = [row for report in chosen for row in TABLES[table](report)]
    origins = "; ".join(dict.fromkeys(map(_origin, chosen)))
    caption = textwrap.fill(f"Measured {origins}.", 100, break_on_hyphens=False)
    parts = [_markdown(rows), caption]
    if table != "summary":
        parts.append("\n".join(["```sh", *(report["command"] for report in chosen), "```"]))
    return "\n\n".join(parts)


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
    parser.add_argument("--chart", type=Path, metavar="SVG")
    parser.add_argument("--print", action="store_true", help="show the text, and change no file")
    options = parser.parse_args()
    if not options.pages and not options.chart:
        parser.error("give --pages or --chart")
    reports = read_reports(options.files)
    texts = {}
    for page in options.pages:
        try:
            texts[page] = fill(page.read_text(encoding="utf-8"), reports)
        except (OSError, ValueError) as error:
            raise SystemExit(f"write_tables: {page}: {error}") from error
    if options.chart:
        texts[options.chart] = chart.draw(chart.group_ratios(reports)) + "\n"
    for path, text in texts.items():
        if options.print:
            print(f"=== {path}\n\n{text}")
        else:
            path.write_text(text, encoding="utf-8")
            print(f"Wrote {path}")


if __name__ == "__main__":
    main()
