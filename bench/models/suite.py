"""training steps of MobileNetV2, a small GPT-2 and a small MLP"""

from __future__ import annotations

import argparse

from harness import Outcome, choose_device, positive_int
from steps import comparison
from steps.agreement import network_bounds
from steps.case import BEST, Case, Target

BATCHES = {"mobilenet_v2": 16, "gpt2": 8, "mlp": 128}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cases", nargs="+", choices=BATCHES, default=list(BATCHES))
    parser.add_argument(
        "--batch", type=positive_int, help=f"default: {', '.join(map(str, BATCHES.values()))}"
    )
    comparison.add_arguments(parser)


def run(options: argparse.Namespace) -> Outcome:
    device = choose_device(options.device)
    on_gpu = device != "cpu"
    cases = [
        Case(
            name,
            "training",
            options.batch or BATCHES[name],
            group=name,
            targets=(Target(BEST, each=1.0 if on_gpu else 1.1),),
            bounds=network_bounds(name, "float32", on_gpu),
        )
        for name in dict.fromkeys(options.cases)
    ]
    return comparison.Comparison(options, device).run(cases)
