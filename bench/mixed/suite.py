"""any cases of resnet50 and models, in the order given"""

from __future__ import annotations

import argparse
import re

from harness import Outcome, choose_device
from models import suite as models
from resnet50 import suite as resnet50
from steps import comparison
from steps.case import Case

_RESNET50 = re.compile(
    rf"resnet50:({'|'.join(resnet50.MODES)}):({'|'.join(resnet50.DTYPES)}):([1-9][0-9]*)"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cases",
        nargs="+",
        required=True,
        metavar="CASE",
        help=f"resnet50:MODE:DTYPE:BATCH, or one of {', '.join(models.BATCHES)}",
    )
    comparison.add_arguments(parser)


def _make_case(name: str, on_gpu: bool) -> Case:
    if name in models.BATCHES:
        return models.make_case(name, None, on_gpu)
    if parts := _RESNET50.fullmatch(name):
        return resnet50.make_case(parts[1], parts[2], int(parts[3]), on_gpu)
    raise SystemExit(f"bench: '{name}' is neither a model nor resnet50:MODE:DTYPE:BATCH")


def run(options: argparse.Namespace) -> Outcome:
    device = choose_device(options.device)
    cases = [_make_case(name, on_gpu=device != "cpu") for name in dict.fromkeys(options.cases)]
    return comparison.Comparison(options, device).run(cases)
