"""`./dev gpu-docs`: writes what `check all` found on a GPU into the docs."""

from __future__ import annotations

import argparse
import re
import sys
import textwrap
from pathlib import Path

from checking import figures
from checking.figures import Record, of_kind
from checking.results import FAILED, outcome_table, read_runs, where_it_ran

ROOT = Path(__file__).resolve().parents[2]

# What lies between these two lines of a page is replaced.
_BLOCK = re.compile(r"(?<=<!-- gpu-docs -->\n).*?(?=<!-- /gpu-docs -->)", re.DOTALL)
_README_ROWS = 5
_README_COLUMNS = ("Case", "Weft, ms", "Against eager", "Against the best", "The best")


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def _origin(records: list[Record]) -> str:
    run = records[0]
    versions = sorted({case["pytorch"] for case in of_kind(records, "case")})
    beside = f", beside PyTorch {' and '.join(versions)}" if versions else ""
    return f"On {where_it_ran(records)}, at commit {run['commit']} on {run['date']}{beside}"


def _readme(records: list[Record], checked: list[Record]) -> list[str]:
    rows = [row for row in figures.speed_rows(records) if row["The best"] != "-"][:_README_ROWS]
    cells = [[row[column] for column in _README_COLUMNS] for row in rows]
    statuses = [outcome["status"] for outcome in of_kind(checked, "outcome")]
    counts = ", ".join(f"{statuses.count(each)} {each.lower()}" for each in dict.fromkeys(statuses))
    section = "docs/internals/testing-cuda.md#what-has-run-on-a-real-gpu"
    checks = f"At commit {checked[0]['commit']}, [the checks]({section}) ended so: {counts}."
    if not rows:
        return [_paragraph(f"{_origin(records)}, no ratio to PyTorch was measured. {checks}")]
    return [
        _paragraph(f"{_origin(records)}, Weft is this many times as fast:"),
        figures.table(_README_COLUMNS, cells),
        _paragraph(f"[Performance](docs/guide/performance.md#on-a-gpu) has every case. {checks}"),
    ]


def _performance(records: list[Record]) -> list[str]:
    speed = figures.speed_table(records)
    notes = (
        "Times are means. Each ratio comes from one stage, in which both sides took turns and "
        "their results agreed. The best peer is the fastest of those that had time to run, and the "
        "peak memory is Weft's and then that peer's."
    )
    return [
        _paragraph(f"{_origin(records)}{':' if speed else ', nothing was timed.'}"),
        *([speed, _paragraph(notes)] if speed else []),
        figures.attention_table(records),
        figures.switch_table(records),
    ]


def _testing(records: list[Record]) -> list[str]:
    outcomes = of_kind(records, "outcome")
    failures = [
        f"- `{each['name']}`, in {each['stage']}" for each in outcomes if each["status"] == FAILED
    ]
    return [
        _paragraph(f"{_origin(records)}:"),
        outcome_table(records),
        *(["These failed:", "\n".join(failures)] if failures else []),
    ]


def _blocks(timed: list[Record], checked: list[Record]) -> dict[str, str]:
    pages = {
        "README.md": _readme(timed, checked),
        "docs/guide/performance.md": _performance(timed),
        "docs/internals/testing-cuda.md": _testing(checked),
    }
    return {page: "\n\n".join(filter(None, parts)) for page, parts in pages.items()}


def why_not_from_a_gpu(records: list[Record]) -> str | None:
    devices = [case["device"] for case in of_kind(records, "case")]
    for report in of_kind(records, "doctor"):
        devices += [device.get("name", "") for device in report["cuda"].get("devices", [])]
    if records[0]["simulated"] or any("simulated" in device for device in devices):
        return "they are of a rehearsal on the simulated device"
    return None if of_kind(records, "card") else "nvidia-smi named no GPU in that run"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev gpu-docs", description=__doc__)
    parser.add_argument("results", type=Path, metavar="FOLDER", help="as given to --results")
    parser.add_argument("--print", action="store_true", help="show the text, and change no page")
    options = parser.parse_args()
    try:
        runs = read_runs(options.results)
    except (OSError, UnicodeError, KeyError, TypeError) as error:
        sys.exit(f"gpu-docs: cannot read the results in {options.results}: {error}")
    if not runs:
        sys.exit(f"gpu-docs: {options.results} holds no run of `check`")
    timed = next((run for run in reversed(runs) if of_kind(run, "case")), runs[-1])
    blocks = _blocks(timed, runs[-1])
    if options.print:
        print(*(f"=== {page}\n\n{block}\n" for page, block in blocks.items()), sep="\n")
        return
    if reason := why_not_from_a_gpu(runs[-1]) or why_not_from_a_gpu(timed):
        sys.exit(f"gpu-docs: these results cannot go in the docs: {reason}. --print shows them")

    texts = {page: _BLOCK.split((ROOT / page).read_text(encoding="utf-8")) for page in blocks}
    for page, parts in texts.items():
        if len(parts) != 2:
            sys.exit(f"gpu-docs: {page} must have exactly one block between gpu-docs comments")
    for page, (before, after) in texts.items():
        (ROOT / page).write_text(f"{before}\n{blocks[page]}\n\n{after}", encoding="utf-8")
        print(f"Wrote {page}")


if __name__ == "__main__":
    main()
