"""The tasks that are one program each: benchmarks, and what describes the machine."""

from __future__ import annotations

import json
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from checking import figures
from checking.processes import Process, Tail
from checking.results import FAILED, NO_TIME, PASSED, SKIPPED
from checking.schedule import Turn, together

_KEPT_LINES = 2000
# A side that gives no answer for this much of its stage is killed, and the other sides go on.
_PATIENCE_SHARE = 0.45
_LEAST_PATIENCE_SECONDS = 30


def _python() -> str:
    return os.environ.get("WEFT_TORCH_PYTHON") or sys.executable


@dataclass
class _Ended:
    status: str
    seconds: float = 0
    output: str = ""


def _follow(
    turn: Turn,
    row: str,
    command: Sequence[str | Path],
    poll: Callable[[], None] = lambda: None,
    environment: dict[str, str] | None = None,
) -> Generator[None, None, _Ended]:
    """Runs a program until it ends or the turn does, and logs its output as it comes."""
    if turn.is_over():
        return _Ended(NO_TIME)
    start = time.monotonic()
    process = Process(command, turn.run.folder, environment)
    kept: deque[str] = deque(maxlen=_KEPT_LINES)
    while True:
        lines = process.read()
        kept += lines
        turn.run.results.log("".join(f"{turn.stage}, {row}: {line}\n" for line in lines))
        poll()
        if process.status is not None or turn.is_over():
            break
        yield
    process.kill()
    if process.status:
        kept.append(f"It ended with {process.how_it_ended()}.")
    status = NO_TIME if process.status is None else FAILED if process.status else PASSED
    return _Ended(status, time.monotonic() - start, "\n".join(kept))


def _run(turn: Turn, row: str, command: Sequence[str | Path]) -> Generator[None, None, _Ended]:
    ended = yield from _follow(turn, row, command)
    turn.record(row, row, ended.status, ended.seconds, ended.output)
    return ended


@dataclass(frozen=True)
class Unpack:
    needs_the_gpu_alone: ClassVar[bool] = False

    def run(self, turn: Turn) -> Iterator[None]:
        archive = turn.run.bundle / "programs.tar.xz"
        unpack = [sys.executable, "-Wignore", "-m", "tarfile", "-e"]
        yield from _run(turn, "programs", [*unpack, archive, turn.run.folder])


@dataclass(frozen=True)
class Describe:
    """Records the card and the libraries. It also reads PyTorch from a disk that may be cold."""

    needs_the_gpu_alone: ClassVar[bool] = False

    def run(self, turn: Turn) -> Iterator[None]:
        yield from together(turn, [self._card(turn), self._doctor(turn), self._torch(turn)])

    @staticmethod
    def _torch(turn: Turn) -> Iterator[None]:
        imports = "import torch, torchvision, safetensors"
        yield from _run(turn, "PyTorch", [_python(), "-c", imports])

    @staticmethod
    def _card(turn: Turn) -> Iterator[None]:
        if turn.run.simulated:
            turn.record("nvidia-smi", "nvidia-smi", SKIPPED)
            return
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        ended = yield from _run(turn, "nvidia-smi", query)
        if ended.status == PASSED:
            card, _, driver = ended.output.partition("\n")[0].rpartition(", ")
            turn.run.results.add("card", {"name": card, "driver": driver})

    @staticmethod
    def _doctor(turn: Turn) -> Iterator[None]:
        ended = yield from _run(
            turn, "weft doctor", [turn.run.programs / "weft", "doctor", "--json"]
        )
        # Warnings may come before the report, and after it.
        start = f"\n{ended.output}".find("\n{")
        if start < 0 or ended.status == NO_TIME:
            return
        report = json.JSONDecoder().raw_decode(ended.output, start)[0]
        turn.run.results.add("doctor", report)
        for device in report["cuda"].get("devices", [])[:1]:
            text = json.dumps(device.get("cudnn_properties"), indent=2)
            turn.run.results.write("cudnn-device.json", f"{text}\n")


def _bench_command(turn: Turn, arguments: str) -> list[str | Path]:
    suite, *options = arguments.split()
    device = "simulated" if turn.run.simulated else "cuda"
    script = turn.run.bundle / "bench/run.py"
    return [
        _python(),
        script,
        suite,
        "--device",
        device,
        "--worker-dir",
        turn.run.programs,
        *options,
    ]


@dataclass(frozen=True)
class FillCompileCache:
    """Has torch.compile do its slow work for a later Benchmark of the same cases."""

    arguments: str
    needs_the_gpu_alone: ClassVar[bool] = False

    def run(self, turn: Turn) -> Iterator[None]:
        row = f"compiling {self.arguments.split()[0]}"
        yield from _run(turn, row, _bench_command(turn, f"{self.arguments} --prepare"))


@dataclass(frozen=True)
class Benchmark:
    """A suite of bench/ with its options. Each case that it reports is an outcome."""

    arguments: str
    # False for a suite that has no sizes small enough to simulate.
    is_rehearsed: bool = True
    needs_the_gpu_alone: ClassVar[bool] = True

    def run(self, turn: Turn) -> Iterator[None]:
        row = f"timing {self.arguments.split()[0]}"
        if turn.run.simulated and not self.is_rehearsed:
            turn.record(row, "the whole run", SKIPPED)
            return
        records = Tail(turn.run.folder)
        cases: list[dict[str, Any]] = []
        last = time.monotonic()

        def take_records() -> None:
            nonlocal last
            lines = records.read()
            while not records.at_end:
                lines += records.read()
            for record in map(json.loads, lines):
                kind = record.pop("kind")
                if kind == "case" and "sides" not in record:  # Not a step's, but the suite's own.
                    kind = self.arguments.split()[0]
                turn.run.results.add(kind, {**record, "stage": turn.stage})
                if "sides" not in record:
                    continue
                cases.append(record)
                turn.run.results.show(figures.one_line(record))
                status = FAILED if record["errors"] else PASSED
                seconds, last = time.monotonic() - last, time.monotonic()
                turn.record(row, record["name"], status, seconds, "\n".join(record["errors"]))

        patience = max(_LEAST_PATIENCE_SECONDS, round(_PATIENCE_SHARE * turn.seconds))
        options: list[str | Path] = ["--records", records.path, "--patience", str(patience)]
        command = [*_bench_command(turn, self.arguments), *options]
        # Weft then tunes a case once, however many stages time it.
        cache = {"WEFT_CACHE": "1", "WEFT_CACHE_DIR": str(turn.run.folder / "cache")}
        ended = yield from _follow(turn, row, command, take_records, cache)
        if ended.status != PASSED or not cases:
            turn.record(row, "the whole run", ended.status, time.monotonic() - last, ended.output)
