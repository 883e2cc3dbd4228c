"""every op of the table of samples, eager and jitted, beside eager PyTorch"""

from __future__ import annotations

import argparse
import json
import math
import random
import re
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from harness import (
    SIMULATED,
    WITHOUT_NETWORK,
    Outcome,
    Worker,
    append_record,
    choose_device,
    device_name,
    positive_int,
    torch_device,
)
from launch import peer_environment, weft_environment
from ops.cases import DTYPES, LARGE, SMALL, Case, Row, draw_case, read_rows, timed_rows
from ops.scaling import UNTIMED

Result = dict[str, Any]

_LEAST_MEAN = {"eager": 1.5, "jitted": 2}
_LEAST_LARGE = 0.9
_LEAST_SMALL = 1
# In float32, this many are twice a last-level cache of 32 MiB, even for an op that only reads them.
_BEYOND_CACHES = 16_000_000
_MOST_TIME_GROWTH = 13
_MOST_MEMORY_GROWTH = 11
_MILLISECONDS_A_TURN = {"small": 1, "large": 8}
# Threads that wake for so short a turn would often spend it on one processor.
_BOUND = {"OMP_PROC_BIND": "true"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ops", default=".*", metavar="REGEX", help="the ops to time")
    parser.add_argument("--seed", default="0", help="draws the large cases")
    parser.add_argument("--draws", type=positive_int, default=2, help="large cases for each call")
    parser.add_argument("--share", type=float, default=1, help="times only this part of the cases")
    parser.add_argument(
        "--sizes", nargs="+", choices=["small", "large"], default=["small", "large"]
    )
    parser.add_argument("--dtype", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--turns", type=positive_int, default=3)
    parser.add_argument("--worst", type=int, default=40, help="how many of each size to print")
    parser.add_argument(
        "--scaling", action="store_true", help="compare Weft with itself at ten times the size"
    )


def _agree(ours: list[float], theirs: list[float]) -> bool:
    """Whether both sides did the same work. Ties make a few indices and gradients differ."""
    scale = max((abs(value) for value in theirs if math.isfinite(value)), default=0)
    wrong = sum(
        abs(a - b) > 1e-2 * scale + 1e-4 or (math.isnan(a) and math.isfinite(b))
        for a, b in zip(ours, theirs)
    )
    return len(ours) == len(theirs) and wrong <= len(ours) // 20


class _Sides:
    def __init__(self, workers: dict[str, Worker], folder: Path, turns: int) -> None:
        self.workers, self.folder, self.turns = workers, folder, turns
        self.errors: list[str] = []

    @property
    def failures(self) -> list[str]:
        return [worker.failure for worker in self.workers.values() if worker.failure]

    def _load(self, case: Case) -> None:
        inputs = [asdict(each) for each in case.inputs]
        wanted = {"python": case.row["python"], "dense": case.is_view, "inputs": inputs}
        (self.folder / "case").write_text(json.dumps(wanted))
        self.workers["PyTorch"].ask("draw")
        for side in _LEAST_MEAN:
            self.workers[side].ask(f"load {case.row['number']} {int(case.is_view)}")

    def _time(self, sides: list[str], size: str) -> Result:
        turns: dict[str, list[list[float]]] = {side: [] for side in sides}
        for turn in range(self.turns):
            for side in sides[turn % len(sides) :] + sides[: turn % len(sides)]:
                turns[side].append(self.workers[side].ask(f"time {_MILLISECONDS_A_TURN[size]}"))
        if self.failures:
            return {}
        return {
            "ms": {side: statistics.median(t[0] for t in turns[side]) for side in sides},
            "least_ms": {side: min(t[1] for t in turns[side]) for side in sides},
        }

    def measure(self, case: Case, sides: list[str]) -> list[Result]:
        """Forward and, if both frameworks have a gradient, forward and backward."""
        self._load(case)
        results = []
        size = "small" if case.is_small else "large"
        for backward in (False, True):
            name = f"{case}{' +g' if backward else ''}"
            found = {
                side: self.workers[side].ask(f"prepare {int(side == 'jitted')} {int(backward)}")
                for side in sides
            }
            theirs = found.get("PyTorch", [1])
            if self.failures or theirs == [0] or (backward and [0] in found.values()):
                break
            if [0] in found.values():
                self.errors.append(f"{name}: Weft refuses it")
                break
            if "PyTorch" in found and case.dtype != "bfloat16" and not case.row["random"]:
                differing = [
                    side for side in _LEAST_MEAN if not _agree(found[side][2:], theirs[2:])
                ]
                self.errors += [f"{name}: {side} Weft differs from PyTorch" for side in differing]
            if times := self._time(sides, size):
                about = {"case": name, "op": case.row["op"], "call": case.row["python"]}
                results.append({**about, "size": size, "bytes": found["jitted"][1], **times})
        if self.failures:
            self.errors.append(f"{case}: {self.failures[0]}")
        return results


def _ratio(result: Result, side: str) -> float:
    return float(result["ms"]["PyTorch"] / result["ms"][side])


def _report_speed(results: list[Result], size: str, worst: int, outcome: Outcome) -> None:
    results = [result for result in results if result["size"] == size]
    if not results:
        return
    results.sort(key=lambda result: min(_ratio(result, side) for side in _LEAST_MEAN))
    print(f"\n{'PyTorch us':>10}{'eager':>8}{'jitted':>8}  {size} cases, the worst first")
    for result in results[:worst]:
        ratios = "".join(f"{_ratio(result, side):8.2f}" for side in _LEAST_MEAN)
        print(f"{1e3 * result['ms']['PyTorch']:10.1f}{ratios}  {result['case']}")
    least = _LEAST_SMALL if size == "small" else _LEAST_LARGE
    for side, least_mean in _LEAST_MEAN.items():
        mean = statistics.geometric_mean(_ratio(result, side) for result in results)
        slow = sum(_ratio(result, side) < least for result in results)
        outcome.data[f"{size} {side}"] = {"geometric_mean": mean, "slow": slow}
        target = f", at least {least_mean} {outcome.mark(mean >= least_mean)}"
        print(
            f"{side}: a geometric mean of {mean:.2f}{target if size == 'large' else ''}; "
            f"{slow} of {len(results)} under {least} {outcome.mark(slow == 0)}"
        )


def _growth(sides: _Sides, row: Row, seed: str) -> list[Result]:
    short, long = (
        sides.measure(draw_case(row, seed, _BEYOND_CACHES, ["float32"], growth), [*_LEAST_MEAN])
        for growth in (1, 10)
    )
    return [
        {
            "case": a["case"],
            **{side: b["ms"][side] / a["ms"][side] for side in _LEAST_MEAN},
            "memory": b["bytes"] / max(a["bytes"], 1),
        }
        for a, b in zip(short, long)
    ]


def _report_growth(results: list[Result], worst: int, outcome: Outcome) -> None:
    results.sort(key=lambda result: -max(result[side] for side in _LEAST_MEAN))
    print(
        f"\n{'eager':>8}{'jitted':>8}{'memory':>8}  growth at ten times the size, the worst first"
    )
    limits = dict.fromkeys(_LEAST_MEAN, _MOST_TIME_GROWTH) | {"memory": _MOST_MEMORY_GROWTH}
    for result in results[:worst]:
        print("".join(f"{result[what]:8.1f}" for what in limits), "", result["case"])
    for what, most in limits.items():
        over = sum(result[what] > most for result in results)
        print(f"{what}: {over} of {len(results)} over {most} {outcome.mark(over == 0)}")


def _chosen(rows: list[Row], options: argparse.Namespace) -> list[tuple[Row, str, int]]:
    """The row, seed and elements of each case to run."""
    draws = [("small", SMALL)] if "small" in options.sizes and not options.scaling else []
    if "large" in options.sizes:
        draws += [(f"{options.seed} {draw}", LARGE) for draw in range(options.draws)]
    return [
        (row, seed, elements)
        for row in rows
        for seed, elements in draws
        if re.fullmatch(options.ops, row["op"])
        and random.Random(f"{options.seed} {row['label']} {seed} share").random() < options.share
    ]


def run(options: argparse.Namespace) -> Outcome:
    device = choose_device(options.device)
    if device == SIMULATED:
        raise SystemExit("bench: the ops suite needs a real device")
    program = str(options.worker_dir.absolute() / "bench_ops")
    rows, faults = timed_rows(read_rows(program))
    chosen = _chosen(rows, options)
    setup = {"device": device_name(device), "threads": options.threads, "seed": options.seed}
    print("{device}, {threads} threads, seed {seed}:".format(**setup), len(chosen), "cases")
    outcome = Outcome({**setup, "untimed": UNTIMED}, faults if chosen else ["no case was chosen"])

    ours = [program, device, str(options.threads)]
    theirs = [sys.executable, "-m", "ops.torch_worker", torch_device(device), str(options.threads)]
    commands = {side: (ours, weft_environment() | _BOUND) for side in _LEAST_MEAN}
    commands["PyTorch"] = ([*WITHOUT_NETWORK, *theirs], peer_environment(device == "cpu") | _BOUND)
    results: list[Result] = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="weft-bench-")))
        sides = _Sides({}, folder, options.turns)
        for row, seed, elements in chosen:
            for side, command in commands.items():
                if side not in sides.workers or sides.workers[side].failure:
                    sides.workers[side] = stack.enter_context(
                        closing(Worker(side, *command, folder))
                    )
            if options.scaling:
                found = _growth(sides, row, seed)
            else:
                found = sides.measure(draw_case(row, seed, elements, options.dtype), [*commands])
            for result in found:
                append_record(options.records, "case", result)
            results += found
    outcome.errors += sides.errors
    outcome.data["cases"] = results
    if options.scaling:
        _report_growth(results, options.worst, outcome)
    else:
        for size in options.sizes:
            _report_speed(results, size, options.worst, outcome)
    return outcome
