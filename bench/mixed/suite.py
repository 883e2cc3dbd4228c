"""any cases of resnet50 and models, in the order given"""

from __future__ import annotations

import argparse
import re

from harness import Outcome, choose_device
from models import suite as models
from steps import comparison
from steps.case import DTYPES, MODES, Case

_NETWORKS = ["resnet50", *models.BATCHES]
_CASE = re.compile(
    rf"({'|'.join(_NETWORKS)})(?::({'|'.join(MODES)}):({'|'.join(DTYPES)}):([1-9][0-9]*))?"
)
_FORM = f"NETWORK or NETWORK:MODE:DTYPE:BATCH, with one of {', '.join(_NETWORKS)}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cases", nargs="+", required=True, metavar="CASE", help=_FORM)
    comparison.add_arguments(parser)


def _make_case(name: str, on_gpu: bool) -> Case:
    parts = _CASE.fullmatch(name)
    if not parts:
        raise SystemExit(f"bench: '{name}' is not {_FORM}")
    network, mode, dtype, batch = parts.groups()
    size = int(batch) if batch else None
    return models.make_network_case(network, mode or "training", dtype, size, on_gpu)


def run(options: argparse.Namespace) -> Outcome:
    device = choose_device(options.device)
    cases = [_make_case(name, on_gpu=device != "cpu") for name in dict.fromkeys(options.cases)]
    return comparison.Comparison(options, device).run(cases)
