"""the time to record an op inside jit, and to run an eager op on 16 floats"""

from __future__ import annotations

import argparse
import math
from typing import Any

from harness import Outcome, Worker, positive_int, take_turns
from launch import add_cases_option, start_sides
from overhead.cases import CASES, EAGER

RECORDING_LIMIT_US = 1.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cases_option(parser, CASES)
    parser.add_argument("--turns", type=positive_int, default=10)
    parser.add_argument("--samples", type=positive_int, default=50, help="of 600 ops, in a turn")


def _measure(
    case: str, weft: Worker, peer: Worker, options: argparse.Namespace, outcome: Outcome
) -> dict[str, Any]:
    ours, theirs = weft.ask(f"load {case}"), peer.ask(f"load {case}")
    if ours and theirs and not math.isclose(ours[0], theirs[0], rel_tol=1e-5):
        outcome.errors.append(f"{case}: Weft gives {ours[0]}, and PyTorch {theirs[0]}")
    sides = [weft, peer] if case in EAGER else [weft]
    # The milliseconds of 1,000 ops are the microseconds of one.
    timings = take_turns(sides, options.turns, options.samples, untimed=1)
    if weft.failure or peer.failure:
        return {}

    timing = timings[weft.name]
    bar = timings[peer.name].median if case in EAGER else RECORDING_LIMIT_US
    print(
        f"{case:17}{timing.median:6.2f}  {'{:.2f} - {:.2f}'.format(*timing.middle_half):14}"
        f"{peer.name if case in EAGER else 'limit':8}{bar:6.2f}{bar / timing.median:7.2f}  "
        f"{outcome.mark(timing.median <= bar)}",
        flush=True,
    )
    return {name: {"median_us": t.median, "turns_us": t.turns} for name, t in timings.items()}


def run(options: argparse.Namespace) -> Outcome:
    outcome = Outcome()
    with start_sides(options, outcome, tcmalloc=False) as sides:
        print(f"{'case':17}{'µs/op':>6}  {'middle half':14}{'against':8}{'µs/op':>6}{'ratio':>7}")
        weft, peer = sides.weft[0], sides.peer
        cases = {case: _measure(case, weft, peer, options, outcome) for case in options.cases}
    outcome.data |= {"recording_limit_us": RECORDING_LIMIT_US, "cases": cases}
    return outcome
