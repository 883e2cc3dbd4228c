"""memory-bound layers and AdamW, with their share of the memory's bandwidth"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable

import torch

from harness import Outcome, choose_device, positive_int, torch_device
from steps import comparison
from steps.case import COMPILED, Case, Target
from steps.layers import ROW

# How many tensors of the input's size any implementation must read or write, in each mode.
# "backward" includes the forward pass: it reads the input and the output's gradient, and writes the
# output and the input's gradient. Cross-entropy's output is one number. AdamW reads a parameter,
# its gradient and two moments, and writes all but the gradient.
PASSES = {
    "bias_gelu": {"forward": 2, "backward": 4},
    "softmax": {"forward": 2, "backward": 4},
    "layer_norm": {"forward": 2, "backward": 4},
    "batch_norm_relu": {"forward": 2, "backward": 4},
    "cross_entropy": {"forward": 1, "backward": 2},
    "adamw": {"update": 7},
}
MODES = ["forward", "backward", "update"]
_NOTES = {"forward": ("forward",), "backward": ("forward and backward",), "update": ()}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cases", nargs="+", choices=PASSES, default=list(PASSES))
    parser.add_argument("--mode", nargs="+", choices=MODES, default=MODES)
    parser.add_argument(
        "--batch", type=positive_int, help=f"rows of {ROW} floats; default: 4096, or 8192 on a GPU"
    )
    comparison.add_arguments(parser)


def measure_bandwidth(device: str, threads: int) -> float:
    """Bytes read and written a second by the fastest of three loops, beyond any cache."""
    torch.set_num_threads(threads)
    a, b = torch.ones(2, (1 << 26) if device == "cpu" else (1 << 29), device=device)

    def seconds(loop: Callable[[], object]) -> float:
        start = time.perf_counter()
        loop()
        if device != "cpu":
            torch.cuda.synchronize(device)
        return time.perf_counter() - start

    loops = [(2, lambda: a.copy_(b)), (2, a.neg_), (3, lambda: a.add_(b))]
    return float(
        max(
            passes * a.nbytes / statistics.median(seconds(loop) for _ in range(9))
            for passes, loop in loops
        )
    )


def _bounds(name: str) -> dict[str, float]:
    # Rounding flips a few of the ReLUs, and each flip changes a gradient by a whole element.
    gradient = 1e-2 if name == "batch_norm_relu" else 1e-4
    return {"output": 1e-4, "gradient": gradient, "update": 1e-4, "tensor_norm": 1e-4}


def run(options: argparse.Namespace) -> Outcome:
    device = choose_device(options.device)
    on_gpu = device != "cpu"
    # One tensor is 64 or 128 MiB, so that it does not stay in the last cache.
    rows = options.batch or (8192 if on_gpu else 4096)
    size = rows * ROW * 4
    cases = [
        Case(
            name,
            mode,
            rows,
            group="fusion",
            targets=(Target(COMPILED, each=1.0, geometric_mean=None if on_gpu else 1.2),),
            bounds=_bounds(name),
            notes=_NOTES[mode],
            least_bytes=passes * size,
        )
        for name in dict.fromkeys(options.cases)
        for mode, passes in PASSES[name].items()
        if mode in options.mode
    ]
    if not cases:
        raise SystemExit("bench: none of these cases has one of these modes")
    timed_on = torch_device(device)
    bandwidth = None if options.prepare else measure_bandwidth(timed_on, options.threads)
    torch.cuda.empty_cache()
    return comparison.Comparison(options, device, with_memory=False).run(cases, bandwidth)
