"""the time to record an op inside jit, and to run an eager op on 16 floats"""

from __future__ import annotations

import argparse
import math
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from harness import Outcome, Worker, choose_device, device_name, positive_int, take_turns
from overhead.cases import CASES, EAGER

RECORDING_LIMIT_US = 1.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cases",
        nargs="+",
        choices=CASES,
        default=list(CASES),
        metavar="CASE",
        help=f"some of {', '.join(CASES)} (default: all)",
    )
    parser.add_argument("--turns", type=positive_int, default=10)
    parser.add_argument("--samples", type=positive_int, default=50, help="of 600 ops, in a turn")


def _measure(
    case: str, weft: Worker, peer: Worker, options: argparse.Namespace, outcome: Outcome
) -> dict[str, Any]:
    ours, theirs = weft.ask(f"load {case}"), peer.ask(f"load {case}")
    if ours and theirs and not math.isclose(ours[0], theirs[0], rel_tol=1e-5):
        outcome.errors.append(f"{case}: Weft gives {ours[0]}, and PyTorch {theirs[0]}")
    sides = [weft, peer] if case in EAGER else [weft]
    # The milliseconds of 1,000 ops are the microseconds of one.
    timings = take_turns(sides, options.turns, options.samples, untimed=1)
    if weft.failure or peer.failure:
        return {}

    timing = timings[weft.name]
    bar = timings[peer.name].median if case in EAGER else RECORDING_LIMIT_US
    kept_up = timing.median <= bar
    outcome.fast_enough &= kept_up
    print(
        f"{case:17}{timing.median:6.2f}  {'{:.2f} - {:.2f}'.format(*timing.middle_half):14}"
        f"{peer.name if case in EAGER else 'limit':8}{bar:6.2f}{bar / timing.median:7.2f}  "
        f"{'✔️' if kept_up else '❌'}",
        flush=True,
    )
    return {name: {"median_us": t.median, "turns_us": t.turns} for name, t in timings.items()}


def run(options: argparse.Namespace) -> Outcome:
    device = choose_device(options.device)
    setup = {
        "device": device_name(device),
        "threads": options.threads,
        "pytorch": torch.__version__,
    }
    print("{device}, {threads} threads, PyTorch {pytorch}\n".format(**setup))
    print(f"{'case':17}{'µs/op':>6}  {'middle half':14}{'against':8}{'µs/op':>6}{'ratio':>7}")

    settings = [device, str(options.threads)]
    ours = [str(options.worker_dir.absolute() / "bench_overhead"), *settings]
    theirs = [sys.executable, "-m", "overhead.torch_worker", *settings]
    folder = Path(__file__).resolve().parents[1]
    outcome = Outcome()
    with (
        closing(Worker("Weft", ours, {}, folder)) as weft,
        closing(Worker("PyTorch", theirs, {}, folder)) as peer,
    ):
        cases = {case: _measure(case, weft, peer, options, outcome) for case in options.cases}
        outcome.errors += [worker.failure for worker in (weft, peer) if worker.failure]
    outcome.data = {**setup, "recording_limit_us": RECORDING_LIMIT_US, "cases": cases}
    return outcome
