"""attention alone, forward and backward, beside PyTorch's fused kernel"""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from attention.cases import CASES, DTYPES, Case
from attention.torch_worker import Tensors, attend
from harness import Outcome, Worker, append_record, positive_int, take_turns
from launch import Sides, add_cases_option, start_sides
from steps.agreement import worst_distance

_LEAST_RATIO = 1.5
# Two right kernels' errors differ by this much with the order of their sums.
_MOST_ERROR_RATIO = 1.1
_MOST_GROWTH = 11
_SECONDS_A_TURN = 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cases_option(parser, CASES)
    parser.add_argument("--dtype", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--turns", type=positive_int, default=5)


def _operands(case: Case, dtype: str) -> Tensors:
    def draw(length: int, heads: int) -> torch.Tensor:
        return torch.randn(case.batch, length, heads, case.features).to(getattr(torch, dtype))

    torch.manual_seed(0)
    given = {"query": draw(case.queries, case.heads)}
    given |= {name: draw(case.keys, case.key_heads) for name in ("key", "value")}
    if case.backward:
        given["gradient"] = draw(case.queries, case.heads)
    if case.padded:
        lengths = torch.randint(case.keys // 2, case.keys + 1, [case.batch, 1, 1, 1])
        given["mask"] = torch.arange(case.keys) < lengths
    return given


def _first_head(tensors: Tensors, case: Case) -> Tensors:
    """The first sequence's first group of heads, whose results depend on nothing else."""
    group = case.heads // case.key_heads
    heads = {"key": 1, "value": 1}
    return {
        name: t[:1] if name == "mask" else t[:1, :, : heads.get(name, group)].double()
        for name, t in tensors.items()
    }


class _Run:
    def __init__(self, sides: Sides, outcome: Outcome) -> None:
        self.weft, self.peer, self.folder = sides.weft[0], sides.peer, sides.folder
        self.outcome = outcome

    def _load(self, case: Case, dtype: str, workers: list[Worker]) -> Tensors:
        given = _operands(case, dtype)
        save_file(given, self.folder / "given")
        for worker in workers:
            worker.ask(f"load given {int(case.is_causal)}")
        return given

    def measure(self, name: str, dtype: str, turns: int) -> dict[str, Any]:
        case = CASES[name]
        workers = [self.weft, self.peer]
        exact = attend(_first_head(self._load(case, dtype, workers), case), case.is_causal)
        errors, steps = {}, {}
        for worker in workers:
            worker.ask("save results")
            times = worker.ask("time 1")
            if worker.failure:
                return {}
            errors[worker.name] = worst_distance(
                _first_head(load_file(self.folder / "results"), case), exact
            )
            steps[worker.name] = max(1, round(1e3 * _SECONDS_A_TURN / times[0]))
        timings = take_turns(workers, turns, steps, untimed=int(steps[self.weft.name] > 1))
        if len(timings) < len(workers):
            return {}

        time, bar = (timings[worker.name].median for worker in workers)
        ours, theirs = errors.values()
        print(
            f"{name:20}{dtype:9}{time:9.2f}{bar:9.2f}{1e-6 * case.flops / time:9.0f}"
            f"{bar / time:7.2f} {self.outcome.mark(bar / time >= _LEAST_RATIO)}"
            f"{ours:10.1e}{theirs:9.1e} {self.outcome.mark(ours <= _MOST_ERROR_RATIO * theirs)}",
            flush=True,
        )
        return {
            side: {"median_ms": t.median, "turns_ms": t.turns, "error": errors[side]}
            for side, t in timings.items()
        }

    def growth(self, dtype: str) -> dict[int, float]:
        peaks = {}
        for length in (400, 4000):
            self._load(
                replace(CASES["8192-causal"], queries=length, keys=length), dtype, [self.weft]
            )
            peaks[length] = sum(self.weft.ask("save results"))
        short, long = peaks.values()
        if not self.weft.failure:
            print(
                f"{self.outcome.mark(long <= _MOST_GROWTH * short)} {dtype}: ten times the "
                f"length takes {long / short:.1f} times the memory, at most {_MOST_GROWTH}"
            )
        return peaks


def run(options: argparse.Namespace) -> Outcome:
    outcome = Outcome()
    cases = {}
    with start_sides(options, outcome) as sides:
        print(
            f"{'':29}{'Weft ms':>9}{'PyTorch':>9}{'GFLOP/s':>9}"
            f"{'ratio':>7}{'error':>13}{'PyTorch':>9}"
        )
        bench = _Run(sides, outcome)
        for dtype in options.dtype:
            for name in options.cases:
                result = cases[f"{name} {dtype}"] = bench.measure(name, dtype, options.turns)
                append_record(options.records, "case", {"case": name, "dtype": dtype, **result})
        peaks = {dtype: bench.growth(dtype) for dtype in options.dtype}
    outcome.data |= {"cases": cases, "peak_bytes": peaks, "target": {"each": _LEAST_RATIO}}
    return outcome
