"""ResNet-50: a training step and inference, in float32 and bfloat16"""

from __future__ import annotations

import argparse

from harness import Outcome, choose_device, positive_int
from steps import comparison
from steps.agreement import network_bounds
from steps.case import BEST, BEST_PEER, DTYPES, EAGER, MODES, Case, Target, step_notes

# The seconds that a first training step on the CPU may take over a steady one, by the disk cache.
FIRST_STEP_LIMITS_S = {"empty": 2.0, "warm": 0.2}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--batch", type=positive_int, nargs="+", default=[16, 8, 4, 2, 1])
    parser.add_argument("--dtype", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--mode", nargs="+", choices=MODES, default=MODES)
    parser.add_argument(
        "--skip-float32-training", action="store_true", help="run the other three kinds of step"
    )
    comparison.add_arguments(parser)


def _targets(mode: str, dtype: str, on_gpu: bool) -> tuple[Target, ...]:
    if mode == "inference" and not on_gpu:
        return Target(BEST, each=1.2), Target(BEST_PEER, each=1.0)
    if (mode, dtype) != ("training", "float32"):
        return (Target(BEST, each=1.15 if on_gpu else 1.2),)
    if on_gpu:
        return Target(EAGER, geometric_mean=3), Target(BEST, geometric_mean=1.15)
    return Target(EAGER, geometric_mean=2), Target(BEST, each=1.15, geometric_mean=1.3)


def make_case(mode: str, dtype: str, batch: int, on_gpu: bool) -> Case:
    is_headline = (mode, dtype, batch, on_gpu) == ("training", "float32", 16, False)
    return Case(
        "resnet50",
        mode,
        batch,
        group=f"resnet50 {dtype} {mode}",
        targets=_targets(mode, dtype, on_gpu),
        bounds=network_bounds("resnet50", dtype, on_gpu),
        dtype=dtype,
        notes=step_notes(mode, dtype),
        memory_limit=0.7 if is_headline else 0.8 if batch == 16 else None,
        first_step_limits_s=FIRST_STEP_LIMITS_S if is_headline else {},
    )


def run(options: argparse.Namespace) -> Outcome:
    device = choose_device(options.device)
    cases = [
        make_case(mode, dtype, batch, on_gpu=device != "cpu")
        for mode in dict.fromkeys(options.mode)
        for dtype in dict.fromkeys(options.dtype)
        for batch in dict.fromkeys(options.batch)
        if not (options.skip_float32_training and (mode, dtype) == ("training", "float32"))
    ]
    return comparison.Comparison(options, device).run(cases)
