"""a training step of a transformer encoder, on short and long sequences"""

from __future__ import annotations

import argparse

from harness import Outcome, choose_device
from steps import comparison
from steps.agreement import network_bounds
from steps.case import BEST, DTYPES, Case, Target

BATCHES = {"short": 8, "long": 2}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cases", nargs="+", choices=BATCHES, default=list(BATCHES))
    parser.add_argument("--dtype", nargs="+", choices=DTYPES, default=DTYPES)
    comparison.add_arguments(parser)


def run(options: argparse.Namespace) -> Outcome:
    device = choose_device(options.device)
    on_gpu = device != "cpu"
    target = Target(BEST, each=1.0) if on_gpu else Target(BEST, each=1.5, geometric_mean=1.9)
    cases = [
        Case(
            f"encoder_{length}",
            "training",
            BATCHES[length],
            group="encoder training",
            targets=(target,),
            bounds=network_bounds("encoder", dtype, on_gpu),
            dtype=dtype,
            notes=(dtype,),
        )
        for dtype in options.dtype
        for length in options.cases
    ]
    return comparison.Comparison(options, device).run(cases)
