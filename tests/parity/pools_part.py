"""2,000 random pools, in shape, value, indices, gradient and refusal."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from spatial_cases import Case, Dice, Outcome, compare, each, pytorch_outcome, result_gradient

from harness import Row, Run

CASES = 2000
LONGEST = {1: 24, 2: 12, 3: 7}


def draw_input(dice: Dice, rank: int) -> torch.Tensor:
    least = 1 if dice.chance(0.4) else 4
    batch = dice.sizes(1, 1, 3) if dice.chance(0.7) else []
    shape = [*batch, *dice.sizes(1, 1, 5), *dice.sizes(rank, least, LONGEST[rank])]
    if dice.chance(0.02):
        shape = dice.choice([shape[-rank:], [1, 1, *shape]])
    return dice.awkward(shape, [math.nan, math.inf, -math.inf])


def draw_windows(dice: Dice, rank: int) -> dict[str, Any]:
    window = dice.setting(rank, 1, 6 - rank)
    fitting = [dice.randint(0, size // 2) for size in each(window, rank)]
    return {
        "kernel_size": window,
        "stride": dice.setting(rank, 1, 4) if dice.chance(0.8) else None,
        "padding": fitting if dice.chance(0.92) else dice.setting(rank, 0, 2),
    }


def draw_unpool(dice: Dice, rank: int) -> Case:
    """Mostly undoes a real pool, whose overlapping windows repeat indices."""
    name = f"max_unpool_{rank}d"
    while True:
        x, settings = draw_input(dice, rank), draw_windows(dice, rank)
        try:
            values, indices = getattr(F, f"max_pool{rank}d")(x, **settings, return_indices=True)
            break
        except (RuntimeError, IndexError):
            continue
    sizes = list(x.shape[-rank:])
    nearby = [size + dice.randint(-2, 3) for size in sizes]
    whole = list(x.shape) if x.dim() == rank + 2 else sizes
    settings["output_size"] = dice.choice([None, sizes, sizes, whole, nearby])
    if dice.chance(0.04):
        indices = dice.choice([indices - 1, indices + 100, indices[..., 1:]])
    return Case(name, settings, [dice.awkward(values.shape, [math.nan, math.inf]), indices])


def draw(dice: Dice) -> Case:
    rank = dice.randint(1, 3)
    family = dice.choice(["max"] * 3 + ["avg"] * 3 + ["adaptive_max", "adaptive_avg", "unpool"])
    if family == "unpool":
        return draw_unpool(dice, rank)
    if family.startswith("adaptive"):
        settings = {"output_size": dice.setting(rank, 1, dice.choice([2, LONGEST[rank]]))}
    else:
        settings = {**draw_windows(dice, rank), "ceil_mode": dice.chance(0.5)}
    if family.endswith("max"):
        settings["return_indices"] = dice.chance(0.8)
    if family == "max":
        settings["dilation"] = dice.setting(rank, 1, 3) if dice.chance(0.4) else 1
    if family == "avg":
        settings["count_include_pad"] = dice.chance(0.5)
        if rank > 1 and dice.chance(0.3):
            settings["divisor_override"] = dice.randint(-2, 9)
    return Case(f"{family}_pool_{rank}d", settings, [draw_input(dice, rank)])


def empty_windows(case: Case) -> torch.Tensor | None:
    """Those of a max pool that dilation puts wholly in the padding, if there are any."""
    if case.family != "max_pool":
        return None
    settings = {**case.settings, "return_indices": True}
    try:
        pooled, _ = getattr(F, f"max_pool{case.rank}d")(torch.ones_like(case.inputs[0]), **settings)
    except (RuntimeError, IndexError):
        return None
    return pooled < 0 if (pooled < 0).any() else None


def expected(case: Case) -> Outcome:
    function = getattr(F, f"{case.family}{case.rank}d")
    empty = empty_windows(case)
    if empty is None:
        return pytorch_outcome(case, function)
    # PyTorch's backward would write at such a window's index, which may be outside the tensor. So
    # the gradient is made from its indices of the other windows.
    x = case.inputs[0]
    values, indices = function(x, **{**case.settings, "return_indices": True})
    index, share = (
        t.masked_fill(empty, 0).flatten(-case.rank) for t in (indices, result_gradient(values))
    )
    gradient = torch.zeros_like(x).flatten(-case.rank).scatter_add(-1, index, share).view_as(x)
    return [values, indices, gradient] if case.settings["return_indices"] else [values, gradient]


def check(run: Run) -> Iterator[Row]:
    dice = Dice(0)
    cases = [draw(dice) for _ in range(CASES)]
    # With more threads, the writes of PyTorch's unpool to a repeated index race.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    outcomes = [expected(case) for case in cases]
    torch.set_num_threads(threads)
    yield from compare(run, cases, outcomes)
