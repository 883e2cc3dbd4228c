"""single matmuls and convolutions: in float64, in batches and groups, and of one row or column"""

from __future__ import annotations

import argparse
import math
from typing import Any

from harness import Outcome, Worker, append_record, positive_int, take_turns
from launch import add_cases_option, start_sides
from products.cases import CASES

_LEAST_RATIO = 1.0
# On each result's norm, and on its product with a fixed vector of length 1, relative to that norm.
_BOUNDS = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cases_option(parser, CASES)
    parser.add_argument("--turns", type=positive_int, default=5)
    parser.add_argument("--samples", type=positive_int, default=5, help="in a turn")


def _agree(ours: list[float], theirs: list[float], bound: float) -> bool:
    norms = [norm for norm in theirs[::2] for _ in range(2)]
    return len(ours) == len(theirs) and all(
        math.isclose(x, y, rel_tol=0, abs_tol=bound * norm)
        for x, y, norm in zip(ours, theirs, norms)
    )


def _measure(
    name: str, weft: Worker, peer: Worker, options: argparse.Namespace, outcome: Outcome
) -> dict[str, Any]:
    case = CASES[name]
    ours, theirs = weft.ask(case.command()), peer.ask(case.command())
    if ours and theirs and not _agree(ours, theirs, _BOUNDS[case.dtype]):
        outcome.errors.append(f"{name}: Weft gives {ours}, and PyTorch {theirs}")
    timings = take_turns([weft, peer], options.turns, options.samples, untimed=2)
    if weft.failure or peer.failure:
        return {}

    time, bar = timings[weft.name].median, timings[peer.name].median
    print(
        f"{name:17}{time:10.4f}{bar:10.4f}{2e-6 * case.multiply_adds / time:9.0f}"
        f"{bar / time:7.2f}  {outcome.mark(bar / time >= _LEAST_RATIO)}",
        flush=True,
    )
    result = {side: {"median_ms": t.median, "turns_ms": t.turns} for side, t in timings.items()}
    append_record(options.records, "case", {"case": name, **result})
    return result


def run(options: argparse.Namespace) -> Outcome:
    outcome = Outcome()
    with start_sides(options, outcome) as sides:
        print(f"{'case':17}{'Weft ms':>10}{'PyTorch':>10}{'GFLOP/s':>9}{'ratio':>7}")
        weft, peer = sides.weft[0], sides.peer
        cases = {name: _measure(name, weft, peer, options, outcome) for name in options.cases}
    outcome.data |= {"cases": cases, "target": {"each": _LEAST_RATIO}}
    return outcome
