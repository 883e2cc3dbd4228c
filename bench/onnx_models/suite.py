"""Inference of imported ONNX models, beside ONNX Runtime"""

from __future__ import annotations

import argparse
import importlib.metadata
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from harness import (
    WITHOUT_NETWORK,
    Outcome,
    Worker,
    append_record,
    device_name,
    positive_int,
    take_turns,
)
from launch import peer_environment, weft_environment
from onnx_models import zoo
from steps.agreement import worst_distance

_LEAST_RATIO = 1.0
_LEAST_MEAN = 1.3
_MOST_BESIDE_BUILT_IN = 1.05
_MOST_START_MS = 1000
_MOST_ERROR = 1e-4
_MS_A_TURN = 150
_PEER = "ONNX Runtime"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--models", nargs="+", choices=zoo.MODELS, default=zoo.MODELS)
    parser.add_argument("--turns", type=positive_int, default=5)


def _measure(name: str, folder: Path, options: argparse.Namespace, errors: list[str]) -> Any:
    """Each model gets new processes. The first of Weft's only fills the disk cache."""
    file = zoo.model_file(name, options.worker_dir.absolute().parent)
    # A link spares the workers' commands any spaces in the path.
    (folder / name).symlink_to(file.parent)
    model = f"{name}/{file.name}"
    save_file(zoo.inputs_of(name, 0), folder / "inputs")
    settings = [options.device, str(options.threads)]
    ours = [str(options.worker_dir.absolute() / "bench_onnx_models"), *settings]
    theirs = [*WITHOUT_NETWORK, sys.executable, "-m", "onnx_models.runtime_worker", *settings]
    cache = weft_environment() | {
        "WEFT_CACHE": "1",
        "WEFT_CACHE_DIR": str(folder / f"{name}-cache"),
    }
    sides = [("cold", ours, cache), ("Weft", ours, cache), (_PEER, theirs, peer_environment(False))]
    if name.startswith("resnet50"):
        sides.append(("built-in", ours, cache))

    workers, steps = [], {}
    starts: dict[str, float] = {}
    with ExitStack() as stack:
        for side in sides:
            worker = stack.enter_context(closing(Worker(*side, folder)))
            worker.ask("inputs inputs")
            start = worker.ask(f"load {worker.name if worker.name == 'built-in' else model}")
            times = worker.ask("time 3")
            worker.ask(f"save outputs-{len(starts)}")
            if worker.name == "cold":
                worker.finish()
            else:
                workers.append(worker)
            if worker.failure:
                errors.append(f"{name}: {worker.failure}")
                return None
            starts[worker.name] = start[0]
            steps[worker.name] = max(1, round(_MS_A_TURN / times[-1]))
        timings = take_turns(workers, options.turns, steps, untimed=1)
    if len(timings) < len(workers):
        errors.append(f"{name}: a side ended early")
        return None
    error = worst_distance(load_file(folder / "outputs-1"), load_file(folder / "outputs-2"))
    if not error <= _MOST_ERROR:
        errors.append(f"{name}: the results differ from {_PEER}'s by {error:.1e}")
    medians = {side: timing.median for side, timing in timings.items()}
    return {"median_ms": medians, "start_ms": starts, "error": error}


def _report(name: str, case: dict[str, Any], outcome: Outcome) -> None:
    times, starts = case["median_ms"], case["start_ms"]
    ratio = times[_PEER] / times["Weft"]
    line = (
        f"{name:18}{times['Weft']:9.2f}{times[_PEER]:9.2f}{ratio:7.2f} "
        f"{outcome.mark(ratio >= _LEAST_RATIO)}{starts['cold']:9.0f}{starts['Weft']:7.0f} "
        f"{outcome.mark(starts['Weft'] <= _MOST_START_MS)}{starts[_PEER]:7.0f}"
    )
    if "built-in" in times:
        beside = times["Weft"] / times["built-in"]
        line += f"  {beside:.2f} of the built-in's time "
        line += outcome.mark(beside <= _MOST_BESIDE_BUILT_IN)
    print(line, flush=True)


def run(options: argparse.Namespace) -> Outcome:
    options.device = options.device or "cpu"
    setup = {"device": device_name(options.device), "threads": options.threads}
    setup["onnxruntime"] = importlib.metadata.version("onnxruntime")
    print("{device}, {threads} threads, ONNX Runtime {onnxruntime}\n".format(**setup))
    print(f"{'':25}a call, ms{'':13}loading and the first call, ms")
    print(f"{'':18}     Weft      ORT  ratio       cold   warm       ORT")
    outcome = Outcome()
    cases = {}
    with tempfile.TemporaryDirectory(prefix="weft-bench-") as folder:
        for name in dict.fromkeys(options.models):
            if case := _measure(name, Path(folder), options, outcome.errors):
                cases[name] = case
                _report(name, case, outcome)
                append_record(options.records, "case", {"case": name, **case})
    if cases:
        times = [case["median_ms"] for case in cases.values()]
        mean = statistics.geometric_mean(each[_PEER] / each["Weft"] for each in times)
        print(f"\n{outcome.mark(mean >= _LEAST_MEAN)} geometric mean {mean:.2f}")
    target = {"each": _LEAST_RATIO, "geometric_mean": _LEAST_MEAN}
    outcome.data = {**setup, "cases": cases, "target": target}
    return outcome
