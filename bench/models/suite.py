"""training steps of MobileNetV2, a small GPT-2 and a small MLP; on a GPU also GPT-2 at full size"""

from __future__ import annotations

import argparse

from harness import Outcome, choose_device, positive_int
from steps import comparison
from steps.agreement import network_bounds
from steps.case import BEST, Case, Target

BATCHES = {"mobilenet_v2": 16, "gpt2": 8, "mlp": 128, "gpt2_124m": 8}
# It trains in bfloat16, and a CPU takes minutes over it.
FULL_SIZE = "gpt2_124m"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cases", nargs="+", choices=BATCHES, help=f"default: all, but {FULL_SIZE} only on a GPU"
    )
    parser.add_argument(
        "--batch", type=positive_int, help=f"default: {', '.join(map(str, BATCHES.values()))}"
    )
    comparison.add_arguments(parser)


def make_case(name: str, batch: int | None, on_gpu: bool) -> Case:
    dtype = "bfloat16" if name == FULL_SIZE else "float32"
    return Case(
        name,
        "training",
        batch or BATCHES[name],
        group=name,
        targets=(Target(BEST, each=1.0 if on_gpu else 1.1),),
        bounds=network_bounds(name, dtype, on_gpu),
        dtype=dtype,
        notes=() if dtype == "float32" else (dtype,),
    )


def run(options: argparse.Namespace) -> Outcome:
    device = choose_device(options.device)
    on_gpu = device != "cpu"
    names = options.cases or [name for name in BATCHES if on_gpu or name != FULL_SIZE]
    cases = [make_case(name, options.batch, on_gpu) for name in dict.fromkeys(names)]
    return comparison.Comparison(options, device).run(cases)
