"""LSTM and GRU, in training and inference, beside PyTorch's own layers"""

from __future__ import annotations

import argparse
import itertools
import statistics
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from harness import Outcome, Worker, append_record, positive_int, take_turns
from launch import start_sides
from steps.agreement import worst_distance

# Steps, batch, input size and hidden size.
_SHAPES = ["20x1x32x64", "20x64x128x256", "200x8x80x128", "200x32x256x512", "2000x1x40x128"]
_SHAPES += ["2000x16x24x96"]
_FORMS = ("layer", "scan", "eager")
_LEAST_RATIO = 1.2
_LEAST_MEAN = 1.5
_MOST_OWN_CELL = 1.1
_MOST_FIRST_CALL_MS = 1000
_MOST_ERROR = 1e-4
_SECONDS_A_TURN = 0.05


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--shapes", nargs="+", default=_SHAPES, metavar="STEPSxBATCHxINxHIDDEN")
    parser.add_argument("--kinds", nargs="+", choices=["LSTM", "GRU"], default=["LSTM", "GRU"])
    parser.add_argument("--turns", type=positive_int, default=5)


def _write_case(folder: Path, kind: str, shape: str) -> None:
    steps, batch, features, hidden = map(int, shape.split("x"))
    torch.manual_seed(0)
    state = getattr(torch.nn, kind)(features, hidden).state_dict()
    save_file({**state, "input": torch.randn(steps, batch, features)}, folder / "given")


def _measure(
    workers: list[Worker], folder: Path, kind: str, trains: bool, turns: int
) -> dict[str, Any]:
    """The last worker is the peer."""
    first, steps, results = {}, {}, {}
    for worker in workers:
        worker.ask(f"load given {kind} {int(trains)} {worker.name}")
        times = worker.ask("time 4")
        worker.ask(f"save {worker.name}")
        if worker.failure:
            return {}
        first[worker.name] = times[0] - times[-1]
        steps[worker.name] = max(1, round(1e3 * _SECONDS_A_TURN / times[-1]))
        results[worker.name] = load_file(folder / worker.name)
    expected = results.pop(workers[-1].name)
    error = max(worst_distance(found, expected) for found in results.values())
    timings = take_turns(workers, turns, steps, untimed=1)
    if len(timings) < len(workers):
        return {}
    medians = {name: timing.median for name, timing in timings.items()}
    return {"median_ms": medians, "first_call_extra_ms": first["layer"], "error": error}


def _report(name: str, case: dict[str, Any], outcome: Outcome) -> None:
    layer, own, eager, peer = case["median_ms"].values()
    first = case["first_call_extra_ms"]
    print(
        f"{name:30}{layer:9.3f}{peer:9.3f}{peer / layer:7.2f} "
        f"{outcome.mark(peer / layer >= _LEAST_RATIO)}{peer / eager:7.2f}{own / layer:9.2f} "
        f"{outcome.mark(own / layer <= _MOST_OWN_CELL)}{first:9.0f} "
        f"{outcome.mark(first <= _MOST_FIRST_CALL_MS)}",
        flush=True,
    )
    if not case["error"] <= _MOST_ERROR:
        outcome.errors.append(f"{name}: the results differ from PyTorch's by {case['error']:.1e}")


def run(options: argparse.Namespace) -> Outcome:
    outcome = Outcome()
    cases = {}
    with start_sides(options, outcome, _FORMS) as sides:
        print(f"{'':30}  Weft ms  PyTorch  ratio    eager own cell  first call, ms more")
        workers, folder = [*sides.weft, sides.peer], sides.folder
        for kind, shape, trains in itertools.product(options.kinds, options.shapes, [False, True]):
            _write_case(folder, kind, shape)
            name = f"{kind} {'training' if trains else 'inference'} {shape}"
            if case := _measure(workers, folder, kind, trains, options.turns):
                cases[name] = case
                _report(name, case, outcome)
                append_record(options.records, "case", {"case": name, **case})
    if cases:
        times = [case["median_ms"] for case in cases.values()]
        mean = statistics.geometric_mean(each["PyTorch"] / each["layer"] for each in times)
        print(f"\n{outcome.mark(mean >= _LEAST_MEAN)} geometric mean {mean:.2f}")
    target = {"each": _LEAST_RATIO, "geometric_mean": _LEAST_MEAN}
    outcome.data |= {"cases": cases, "target": target}
    return outcome
