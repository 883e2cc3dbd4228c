"""one row of the headline targets, against the best of all peers"""

from __future__ import annotations

import argparse
from dataclasses import dataclass, replace
from itertools import product

from harness import Outcome, choose_device, positive_int
from models.suite import make_network_case
from steps import comparison
from steps.case import BEST_PEER, DTYPES, Target
from steps.peers import RUNTIMES


@dataclass(frozen=True)
class Row:
    title: str
    mode: str
    networks: tuple[str, ...]
    dtypes: tuple[str, ...]
    # None is each network's own.
    batches: tuple[int | None, ...]
    geometric_mean: float
    lowest: float


_RESNET50, _BATCHES = ("resnet50",), (16, 8, 4, 2, 1)
_TRAINED = ("mobilenet_v2", "convnext_tiny", "vit_small", "unet")
_SERVED = ("resnet50", "mobilenet_v2", "convnext_tiny", "text_encoder")
ROWS = {
    "resnet50-float32": Row(
        "ResNet-50 training, float32", "training", _RESNET50, ("float32",), _BATCHES, 2.0, 1.75
    ),
    "resnet50-bfloat16": Row(
        "ResNet-50 training, bfloat16", "training", _RESNET50, ("bfloat16",), _BATCHES, 1.7, 1.5
    ),
    "training": Row(
        "Training, other networks", "training", _TRAINED, ("float32",), (None,), 2, 1.5
    ),
    "inference": Row("Inference", "inference", _SERVED, tuple(DTYPES), (1, 8), 1.2, 1.0),
}

# What --short runs: the peers that are usually the fastest, and every other batch of ResNet-50.
_SHORT_PEERS = {"training": ["channels-last", "compile"], "inference": list(RUNTIMES)}
_SHORT_SKIPPED_BATCHES = (8, 2)
_SHORT_OPTIONS = {"turns": 4, "warm_ups": 2, "seconds": 0.4}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("row", choices=ROWS)
    parser.add_argument("--short", action="store_true", help="fewer peers, batches and steps")
    parser.add_argument(
        "--cases", nargs="+", choices=dict.fromkeys(_SERVED + _TRAINED), help="default: the row's"
    )
    parser.add_argument("--dtype", nargs="+", choices=DTYPES, help="default: the row's")
    parser.add_argument("--batch", type=positive_int, nargs="+", help="default: the row's")
    comparison.add_arguments(parser)
    parser.set_defaults(peers=None, warm_ups=None)


def _choose_dtypes(row: Row, options: argparse.Namespace) -> tuple[str, ...]:
    if options.dtype or not options.avx2 or "bfloat16" not in row.dtypes:
        return tuple(options.dtype or row.dtypes)
    reason = "AVX2 has no bfloat16 arithmetic, so every side would emulate it"
    if row.dtypes == ("bfloat16",):
        raise SystemExit(f"bench: {reason}. `--dtype bfloat16` runs this row all the same")
    print(f"The bfloat16 cases are left out: {reason}.")
    return ("float32",)


def run(options: argparse.Namespace) -> Outcome:
    device = choose_device(options.device or "cpu")
    if device != "cpu":
        raise SystemExit("bench: these targets are the CPU's; `mixed` runs the cases on a GPU")
    row = ROWS[options.row]
    defaults = {"peers": ["all"], "warm_ups": comparison.WARM_UPS}
    batches = row.batches
    if options.short:
        defaults |= {"peers": _SHORT_PEERS[row.mode], **_SHORT_OPTIONS}
        if batches == _BATCHES:
            batches = tuple(batch for batch in batches if batch not in _SHORT_SKIPPED_BATCHES)
    for name, value in defaults.items():
        setattr(options, name, getattr(options, name) or value)

    target = Target(BEST_PEER, each=row.lowest, geometric_mean=row.geometric_mean)
    chosen = product(
        options.cases or row.networks, _choose_dtypes(row, options), options.batch or batches
    )
    cases = [
        replace(
            make_network_case(name, row.mode, dtype, batch, on_gpu=False),
            group=row.title,
            targets=(target,),
        )
        for name, dtype, batch in dict.fromkeys(chosen)
    ]
    outcome = comparison.Comparison(options, device).run(cases)
    outcome.data |= {"row": options.row, "short": options.short}
    return outcome
