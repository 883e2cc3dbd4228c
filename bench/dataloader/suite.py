"""loading and augmenting photographs as Swin's training does, beside PyTorch with timm"""

from __future__ import annotations

import argparse
import math
import os
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dataloader.photographs import make_folder
from harness import (
    Outcome,
    Timing,
    Worker,
    ask_together,
    choose_device,
    device_name,
    find_tcmalloc,
    positive_int,
    take_turns,
)

BATCH = 32
WARM_UPS = 5
THRESHOLD = 2.0
# The sides draw differently, so this only catches a step that is missing. `./dev parity transforms`
# compares the steps themselves.
VALUES_TOLERANCE = 0.2
HEADING = """{device}, {processors} processors, PyTorch {torch}, timm {timm}, Pillow {pillow}
Batches of {batch} from 500x375 JPEG files of {mean_file_bytes} bytes on average
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workers", nargs="+", type=positive_int, default=[1, 4, 8])
    parser.add_argument("--turns", type=positive_int, default=4)
    parser.add_argument(
        "--batches",
        type=positive_int,
        default=16,
        help="in a turn; workers finish in bursts, so make it a multiple of their number",
    )


def _check_work(sides: list[Worker], outcome: Outcome) -> None:
    ours, *others = (side.ask(f"describe {WARM_UPS}") for side in sides)
    for side, theirs in zip(sides[1:], others):
        if not ours or not theirs:
            continue
        if ours[:-1] != theirs[:-1] or not math.isclose(
            ours[-1], theirs[-1], rel_tol=VALUES_TOLERANCE
        ):
            outcome.errors.append(f"shape and values: Weft has {ours}, and {side.name} {theirs}")


def _report(workers: int, timings: dict[str, Timing], outcome: Outcome) -> dict[str, Any]:
    # Means, since most batches of a burst take no time at all.
    for name, timing in timings.items():
        print(
            f"{name} swin dataloader time: {timing.mean:.1f}ms (= {sum(timing.samples):.1f}ms / "
            f"{len(timing.samples)}, num_workers={workers}), "
            f"{BATCH * 1e3 / timing.mean:.0f} images/s"
        )
    ours, *peers = timings.values()
    best = min(peers, key=lambda timing: timing.mean)
    ratio = best.mean / ours.mean
    by_turn = [statistics.fmean(a) / statistics.fmean(b) for a, b in zip(best.turns, ours.turns)]
    outcome.fast_enough &= ratio >= THRESHOLD
    print(
        f"{'✔️' if ratio >= THRESHOLD else '❌'} Relative speed: {ratio:.2f} "
        f"(= {best.mean:.1f}ms / {ours.mean:.1f}ms), {min(by_turn):.2f} to {max(by_turn):.2f} "
        "from turn to turn\n",
        flush=True,
    )
    sides = {
        name: {"images_per_second": BATCH * 1e3 / timing.mean, "turns_ms": timing.turns}
        for name, timing in timings.items()
    }
    return {"workers": workers, "ratio": ratio, "sides": sides}


def _measure(
    images: Path, device: str, workers: int, options: argparse.Namespace, outcome: Outcome
) -> dict[str, Any]:
    settings = [str(images), device, str(workers), str(BATCH)]
    theirs = [sys.executable, "-m", "dataloader.torch_worker", *settings]
    commands: dict[str, tuple[list[str], dict[str, str]]] = {
        "Weft": ([str(options.worker_dir.absolute() / "bench_dataloader"), *settings], {}),
        "PyTorch": (theirs, {}),
        "PyTorch (tcmalloc)": (theirs, {"LD_PRELOAD": find_tcmalloc()}),
    }
    folder = Path(__file__).resolve().parents[1]
    with ExitStack() as stack:
        sides = [
            stack.enter_context(closing(Worker(name, command, env, folder)))
            for name, (command, env) in commands.items()
        ]
        ask_together(sides, "time 0")
        _check_work(sides, outcome)
        # Takes what was made ahead meanwhile, so that no timed batch was made off the clock.
        for side in sides:
            side.ask(f"time {2 * workers + 1}")
        timings = take_turns(sides, options.turns, options.batches, untimed=0)
        failures = [side.failure for side in sides if side.failure]
    outcome.errors += failures
    return {"workers": workers} if failures else _report(workers, timings, outcome)


def run(options: argparse.Namespace) -> Outcome:
    device = choose_device(options.device)
    # One epoch lasts the whole run, with work left for every worker.
    batches = WARM_UPS + options.turns * options.batches + 4 * max(options.workers) + 1
    outcome = Outcome()
    with tempfile.TemporaryDirectory(prefix="weft-bench-") as images:
        setup = {
            "device": device_name(device),
            "processors": len(os.sched_getaffinity(0)),
            **{package: version(package) for package in ("torch", "timm", "pillow")},
            "batch": BATCH,
            "mean_file_bytes": round(make_folder(Path(images), batches * BATCH)),
        }
        print(HEADING.format(**setup))
        cases = [_measure(Path(images), device, n, options, outcome) for n in options.workers]
    outcome.data = {**setup, "threshold": THRESHOLD, "cases": cases}
    return outcome
