"""The benchmarks' records as tables, for the screen and for the docs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

# A line of results.jsonl. bench/steps/report.py writes those of kind "case".
Record = dict[str, Any]

_WEFT, _EAGER = "Weft", "eager"
_SWITCHES = {"Weft-no-early-start": "early start", "Weft-no-parallel-branch": "parallel branch"}


def of_kind(records: Sequence[Record], kind: str) -> list[Record]:
    return [record for record in records if record["kind"] == kind]


def table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Markdown that also reads as plain text. Nothing if there are no rows."""
    widths = [max(map(len, column)) for column in zip(heading, *rows)]
    lines = [heading, ["-" * width for width in widths], *rows]
    padded = (" | ".join(map(str.ljust, line, widths)) for line in lines)
    return "\n".join(f"| {line} |" for line in padded) if rows else ""


def _mean(case: Record, side: str) -> float:
    return float(case["sides"][side]["mean_ms"])


def _ms(case: Record, side: str) -> str:
    value = _mean(case, side)
    return f"{value:.{1 if value >= 10 else 2 if value >= 1 else 3}f}"


def _ratio(case: Record, side: str) -> float:
    return _mean(case, side) / _mean(case, _WEFT)


def _peak(case: Record, side: str) -> str:
    memory = case["sides"][side]["memory_bytes"]
    return f"{memory['peak'] >> 20:,}" if memory else "-"


def one_line(case: Record) -> str:
    times = ", ".join(f"{side} {_ms(case, side)} ms" for side in case["sides"])
    return f"{case['name']}: {times or 'no side was timed'}"


def _compares_switches(case: Record) -> bool:
    return any(side in case["sides"] for side in _SWITCHES)


def speed_rows(records: Sequence[Record]) -> list[dict[str, str]]:
    """A row for each case. Each ratio is of two times from one stage, whose results agreed."""
    timed = [
        case
        for case in of_kind(records, "case")
        if _WEFT in case["sides"] and not _compares_switches(case)
    ]
    rows = []
    for name in dict.fromkeys(case["name"] for case in timed):
        runs = [case for case in timed if case["name"] == name]
        disagrees = any(case["agrees"] is False for case in runs)
        compared = [] if disagrees else [case for case in runs if case["agrees"]]
        eager = next((case for case in compared if _EAGER in case["sides"]), None)
        best = min(compared, key=lambda case: _ratio(case, case["best_peer"]), default=None)
        missing = "results disagree" if disagrees else "not measured"
        shown = best or runs[0]
        peer = shown["best_peer"]
        rows.append(
            {
                "Case": name,
                "Weft, ms": _ms(shown, _WEFT),
                "Against eager": f"{_ratio(eager, _EAGER):.2f}" if eager else missing,
                "Against the best": f"{_ratio(best, peer):.2f}" if best else missing,
                "The best": f"{peer}, {_ms(best, peer)} ms" if best else "-",
                "Peak MiB": f"{_peak(shown, _WEFT)} / {_peak(best, peer) if best else '-'}",
            }
        )
    return rows


def speed_table(records: Sequence[Record]) -> str:
    rows = speed_rows(records)
    return table(list(rows[0]), [list(row.values()) for row in rows]) if rows else ""


def switch_table(records: Sequence[Record]) -> str:
    rows = [
        [
            case["name"],
            _ms(case, _WEFT),
            *(_ms(case, side) if side in case["sides"] else "-" for side in _SWITCHES),
        ]
        for case in of_kind(records, "case")
        if _WEFT in case["sides"] and _compares_switches(case)
    ]
    return table(["Case", "Weft, ms", *(f"With no {what}" for what in _SWITCHES.values())], rows)


def attention_table(records: Sequence[Record]) -> str:
    """bench/attention/suite.py writes these. Each error is the distance from float64's result."""
    rows = [
        [
            f"{case['case']}, {case['dtype']}",
            f"{case[_WEFT]['median_ms']:.3f}",
            f"{case['PyTorch']['median_ms'] / case[_WEFT]['median_ms']:.2f}",
            f"{case[_WEFT]['error']:.1e} / {case['PyTorch']['error']:.1e}",
        ]
        for case in of_kind(records, "attention")
        if _WEFT in case
    ]
    return table(["Attention", "Weft, ms", "Against PyTorch", "Error, and PyTorch's"], rows)
