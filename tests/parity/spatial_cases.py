"""Seeded random calls of pools, convolutions and interpolate: drawing them, and judging Weft's."""

from __future__ import annotations

import math
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Callable, Optional

import torch
from safetensors.torch import load_file, save_file

from harness import Row, Run

# A call's results and then its gradients, or None if it is refused.
Outcome = Optional[list[torch.Tensor]]
# Of an element's error, over the largest finite element of its tensor.
BOUNDS = {torch.float32: 1e-5, torch.float64: 1e-12}
SHOWN = 5


@dataclass
class Case:
    name: str
    settings: dict[str, Any]
    inputs: list[torch.Tensor]

    @property
    def family(self) -> str:
        return re.sub(r"_?\dd$", "", self.name)

    @property
    def rank(self) -> int:
        return int(self.name[-2])

    def line(self) -> str:
        """As spatial_worker.cpp reads it."""
        words = [
            f"{key}={','.join(map(str, value)) if isinstance(value, list) else value}"
            for key, value in self.settings.items()
            if value is not None
        ]
        return " ".join([self.name, *words])


class Dice(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def sizes(self, rank: int, low: int, high: int) -> list[int]:
        """One for each dimension. Now and then, one is below `low`."""
        sizes = [self.randint(low, high) for _ in range(rank)]
        if self.chance(0.015):
            sizes[self.randrange(rank)] = low - 1
        return sizes

    def setting(self, rank: int, low: int, high: int) -> Any:
        """The same, or one number for all."""
        sizes = self.sizes(rank, low, high)
        return sizes[0] if self.chance(0.25) else sizes

    def dtype(self) -> torch.dtype:
        return self.choice(list(BOUNDS))

    def reals(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        generator = torch.Generator().manual_seed(self.getrandbits(32))
        return torch.randn(*shape, generator=generator, dtype=dtype)

    def awkward(self, shape: Sequence[int], specials: Sequence[float]) -> torch.Tensor:
        """Half of these are full of ties, and half have some of `specials`, rare or everywhere."""
        x = self.reals(shape, self.dtype())
        if self.chance(0.5):
            x = x.round()
        if self.chance(0.5):
            for special in self.sample(specials, self.randint(1, len(specials))):
                x[self.reals(shape, x.dtype) > self.choice([-1, 1, 2])] = special
        return x


def each(setting: Any, rank: int) -> list[Any]:
    return setting if isinstance(setting, list) else [setting] * rank


def result_gradient(result: torch.Tensor) -> torch.Tensor:
    return (torch.arange(result.numel()) % 7 + 1).to(result.dtype).reshape(result.shape)


def pytorch_outcome(case: Case, function: Callable[..., Any]) -> Outcome:
    inputs = [x.clone().requires_grad_(x.is_floating_point()) for x in case.inputs]
    try:
        given = function(*inputs, **case.settings)
    except (RuntimeError, ValueError, NotImplementedError, IndexError):
        return None
    results = list(given) if isinstance(given, tuple) else [given]
    leaves = [x for x in inputs if x.requires_grad]
    if results[0].numel() == 0:
        # PyTorch's backward refuses some empty results that its forward gives.
        return [*results, *map(torch.zeros_like, leaves)]
    return [*results, *torch.autograd.grad(results[0], leaves, result_gradient(results[0]))]


def excess(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    """The error as a share of its bound. Shapes, indices, NaN and infinities must be the same."""
    if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
        return math.inf
    if not theirs.is_floating_point():
        return 0.0 if torch.equal(ours, theirs) else math.inf
    finite = theirs.isfinite()
    if not torch.allclose(ours[~finite], theirs[~finite], equal_nan=True):
        return math.inf
    if not finite.any():
        return 0.0
    apart = (ours - theirs)[finite].abs().nan_to_num(math.inf).max().item()
    return float(apart / max(theirs[finite].abs().max().item(), 1) / BOUNDS[theirs.dtype])


def weft_outcomes(run: Run, cases: list[Case]) -> list[list[torch.Tensor] | str]:
    """Each call's results and gradients, or its error."""
    calls, inputs, results = (run.folder / name for name in ("calls", "inputs", "results"))
    calls.write_text("".join(f"{case.line()}\n" for case in cases))
    save_file(
        {
            f"{number}.{position}": x.contiguous().clone()
            for number, case in enumerate(cases)
            for position, x in enumerate(case.inputs)
        },
        inputs,
    )
    printed = run.worker("spatial", run.device, calls, inputs, results)
    errors = dict(line.split(" ", 1) for line in printed.splitlines())
    given = defaultdict(list)
    for key, value in sorted(load_file(results).items()):
        given[key.partition(".")[0]].append(value)
    return [errors.get(str(number)) or given[str(number)] for number in range(len(cases))]


def disagreement(case: Case, ours: list[torch.Tensor] | str, theirs: Outcome) -> str | None:
    if isinstance(ours, str):
        named = ours.startswith(f"{case.name}: ")
        return None if theirs is None and named else f"refused with {ours!r}"
    if theirs is None:
        return "only Weft accepts it"
    if len(ours) != len(theirs):
        return f"{len(ours)} results and gradients, not {len(theirs)}"
    for position, pair in enumerate(zip(ours, theirs)):
        if (share := excess(*pair)) > 1:
            return f"result {position} is off by {share:.3g} times its bound"
    return None


def compare(run: Run, cases: list[Case], expected: list[Outcome]) -> Iterator[Row]:
    """A row for each family of functions, which counts the calls that disagree."""
    faults: dict[str, list[str]] = defaultdict(list)
    refusals: dict[str, list[bool]] = defaultdict(list)
    for case, ours, theirs in zip(cases, weft_outcomes(run, cases), expected):
        refusals[case.family].append(theirs is None)
        if fault := disagreement(case, ours, theirs):
            inputs = ", ".join(f"{x.dtype}{list(x.shape)}" for x in case.inputs)
            faults[case.family].append(f"\n  {case.line()} on {inputs}: {fault}")
    for family, refused in sorted(refusals.items()):
        note = f"{sum(refused)} refused" + "".join(faults[family][:SHOWN])
        yield Row(f"{family}: of {len(refused)} calls, disagree", len(faults[family]), 0, note)
