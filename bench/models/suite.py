"""training or inference of other networks: convolutional, transformers, a U-Net and an MLP"""

from __future__ import annotations

import argparse
from itertools import product

from harness import Outcome, choose_device, positive_int
from resnet50 import suite as resnet50
from steps import comparison
from steps.agreement import network_bounds
from steps.case import BEST, BEST_PEER, DTYPES, MODES, Case, Target, step_notes

BATCHES = {
    "mobilenet_v2": 16,
    "gpt2": 8,
    "mlp": 128,
    "convnext_tiny": 8,
    "vit_small": 8,
    "unet": 8,
    "text_encoder": 8,
    "gpt2_124m": 8,
}
# It trains in bfloat16, and a CPU takes minutes over it.
FULL_SIZE = "gpt2_124m"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cases", nargs="+", choices=BATCHES, help=f"default: all, but {FULL_SIZE} only on a GPU"
    )
    parser.add_argument(
        "--batch",
        type=positive_int,
        nargs="+",
        help=f"default: {', '.join(map(str, BATCHES.values()))}",
    )
    parser.add_argument("--mode", nargs="+", choices=MODES, default=["training"])
    parser.add_argument(
        "--dtype", nargs="+", choices=DTYPES, help=f"default: float32, but not for {FULL_SIZE}"
    )
    comparison.add_arguments(parser)


def make_network_case(
    name: str, mode: str, dtype: str | None, batch: int | None, on_gpu: bool
) -> Case:
    """Of one of BATCHES, which has a dtype and a batch of its own, or of ResNet-50."""
    dtype = dtype or ("bfloat16" if name == FULL_SIZE else "float32")
    batch = batch or BATCHES.get(name, 16)
    if name == "resnet50":
        return resnet50.make_case(mode, dtype, batch, on_gpu)
    training = Target(BEST, each=1.0 if on_gpu else 1.1)
    return Case(
        name,
        mode,
        batch,
        group=name if mode == "training" else f"{name} {mode}",
        targets=(training if mode == "training" else Target(BEST_PEER, each=1.0),),
        bounds=network_bounds(name, dtype, on_gpu),
        dtype=dtype,
        notes=step_notes(mode, dtype),
    )


def run(options: argparse.Namespace) -> Outcome:
    device = choose_device(options.device)
    on_gpu = device != "cpu"
    names = options.cases or [name for name in BATCHES if on_gpu or name != FULL_SIZE]
    chosen = product(names, options.mode, options.dtype or [None], options.batch or [None])
    cases = [make_network_case(*each, on_gpu=on_gpu) for each in dict.fromkeys(chosen)]
    return comparison.Comparison(options, device).run(cases)
