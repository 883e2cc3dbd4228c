"""The results folder. Each result is in its file as soon as it is known.

results.jsonl      a record a line, with its `kind`. Each run starts with one of kind "run".
log.txt            the programs' output, with the profiles
summary.txt        the failures, the figures and the table, as of the last stage that ended
cudnn-device.json  the card as cuDNN describes it
"""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from checking import figures
from checking.figures import Record, of_kind

PASSED, SKIPPED, NO_TIME, FAILED = STATUSES = ("passed", "skipped", "NO TIME", "FAILED")

# A remote host may send back no file over 16 MiB, and only the end of the screen's output.
_MAX_LOG_BYTES = 12 << 20
_FAILURE_CHARACTERS = 2000
_SUMMARY_FAILURE_CHARACTERS = 4000
_SUMMARY_FAILURES = 20


@dataclass(frozen=True)
class Outcome:
    stage: str
    row: str  # In the table.
    name: str
    status: str
    seconds: float
    output: str


def _abridged(text: str, characters: int) -> str:
    """A test says what went wrong at its start, and a traceback at its end."""
    half = characters // 2
    return text if len(text) <= characters else f"{text[:half]} [...] {text[-half:]}"


def read_runs(folder: Path) -> list[list[Record]]:
    """The records of each run, oldest first."""
    runs: list[list[Record]] = []
    # What follows the last line's end is a record that was cut short.
    for line in (folder / "results.jsonl").read_text().split("\n")[:-1]:
        with suppress(json.JSONDecodeError):
            record = json.loads(line)
            if record["kind"] == "run":
                runs.append([])
            if runs:
                runs[-1].append(record)
    return runs


def where_it_ran(records: Sequence[Record]) -> str:
    if records[0]["simulated"]:
        return "the simulated device, not a GPU"
    for card in of_kind(records, "card"):
        return f"{card['name']} (driver {card['driver']})"
    return "a machine where nvidia-smi named no GPU"


def outcome_table(records: Sequence[Record]) -> str:
    outcomes = of_kind(records, "outcome")
    seconds = {stage["name"]: f"{stage['seconds']:.0f}" for stage in of_kind(records, "stage")}
    rows = []
    for key in [*dict.fromkeys((each["stage"], each["row"]) for each in outcomes), ("all", "")]:
        members = [each for each in outcomes if key in ((each["stage"], each["row"]), ("all", ""))]
        counts = Counter(each["status"] for each in members)
        cells = [str(counts[status] or "-") for status in STATUSES]
        rows.append([*key, *cells, seconds.pop(key[0], "")])
    return figures.table(["Stage", "What", *STATUSES, "Seconds"], rows)


def _failures(records: Sequence[Record]) -> str:
    failures = [each for each in of_kind(records, "outcome") if each["status"] == FAILED]
    shown = failures[:_SUMMARY_FAILURES]
    parts = [
        f"--- {FAILED} in {each['stage']}: {each['name']}\n"
        + _abridged(each["output"], _SUMMARY_FAILURE_CHARACTERS // len(shown))
        for each in shown
    ]
    if more := len(failures) - len(shown):
        parts.append(f"--- and {more} more failures")
    return "\n".join(parts)


def summary(records: Sequence[Record]) -> str:
    parts = [
        _failures(records),
        f"Weft {records[0]['commit']} on {where_it_ran(records)}",
        "These times mean nothing." if records[0]["simulated"] else "",
        figures.speed_table(records),
        figures.attention_table(records),
        figures.switch_table(records),
        outcome_table(records),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


class Results:
    def __init__(self, folder: Path, run: Mapping[str, Any]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.records: list[Record] = []
        self._start = time.monotonic()
        self._log_bytes = 0
        self._append("results.jsonl", "\n" * self._ends_mid_line())
        self.add("run", run)

    def _ends_mid_line(self) -> bool:
        earlier = self.folder / "results.jsonl"
        return earlier.exists() and earlier.read_bytes()[-1:] not in (b"", b"\n")

    def _append(self, name: str, text: str) -> None:
        with (self.folder / name).open("a", encoding="utf-8") as file:
            file.write(text)

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_text(text, encoding="utf-8")

    def add(self, kind: str, data: Mapping[str, Any]) -> None:
        self.records.append({"kind": kind, **data})
        self._append("results.jsonl", f"{json.dumps(self.records[-1])}\n")

    def add_outcome(self, outcome: Outcome) -> None:
        output = "" if outcome.status == PASSED else _abridged(outcome.output, _FAILURE_CHARACTERS)
        self.add("outcome", {**asdict(outcome), "output": output})
        if outcome.status == FAILED:
            self.show(f"{FAILED}: {outcome.name}")

    def log(self, text: str) -> None:
        size = len(text.encode())
        if text and self._log_bytes + size <= _MAX_LOG_BYTES:
            self._log_bytes += size
            self._append("log.txt", text)

    def show(self, text: str) -> None:
        line = f"[{time.monotonic() - self._start:3.0f} s] {text}\n"
        self.log(line)
        with suppress(OSError):  # The files matter more than a screen that has gone.
            print(line, end="", flush=True)

    def end_stage(self, name: str, seconds: float) -> None:
        self.add("stage", {"name": name, "seconds": seconds})
        self.write("summary.txt", summary(self.records))

    def statuses(self) -> set[str]:
        return {outcome["status"] for outcome in of_kind(self.records, "outcome")}
