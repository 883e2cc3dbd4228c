"""Random convolutions and interpolations, in shape, value, gradient and refusal."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import torch.nn.functional as F
from spatial_cases import Case, Dice, compare, each, pytorch_outcome

from harness import Row, Run

CONVOLUTIONS = 200
INTERPOLATIONS = 400
LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}


def draw_convolution(dice: Dice) -> Case:
    rank, transposed = dice.randint(1, 3), dice.chance(0.5)
    groups = dice.choice([1, 1, 2, 5])
    ins, outs = dice.randint(1, 3), dice.randint(1, 3)
    weight = [groups * ins, outs] if transposed else [groups * outs, ins]
    batch = [dice.randint(1, 2)] if dice.chance(0.8) else []
    shapes = [
        [*batch, groups * ins + dice.chance(0.03), *(dice.randint(1, 9) for _ in range(rank))],
        [*weight, *(dice.randint(1, 5 - rank) for _ in range(rank))],
        [groups * outs],
    ]
    settings: dict[str, Any] = {
        "stride": dice.setting(rank, 1, 3),
        "padding": dice.setting(rank, 0, 2),
        "dilation": dice.setting(rank, 1, 3) if dice.chance(0.5) else 1,
        "groups": groups,
    }
    if transposed:
        settings["output_padding"] = dice.setting(rank, 0, dice.choice([0, 1, 2]))
    elif dice.chance(0.4):
        settings["padding"] = dice.choice(["same", "same", "valid"])
        if dice.chance(0.9):
            settings["stride"] = 1
    dtype = dice.dtype()
    inputs = [dice.reals(shape, dtype) for shape in shapes[: dice.choice([2, 3])]]
    return Case(f"conv{'_transpose' if transposed else ''}{rank}d", settings, inputs)


def draw_interpolation(dice: Dice) -> Case:
    rank = dice.choice([1, 2, 2, 3])
    blends = [LINEAR[rank], *(["bicubic", "bicubic", "lanczos"] if rank == 2 else [])]
    mode = dice.choice([*blends, LINEAR[rank], "nearest", "nearest-exact", "area"])
    if dice.chance(0.03):
        mode = dice.choice([*LINEAR.values(), "bicubic"])
    settings: dict[str, Any] = {
        "mode": mode,
        "align_corners": dice.chance(0.3 if mode in blends else 0.02) or None,
        "antialias": dice.chance(0.5 if mode in blends and rank == 2 else 0.02),
    }
    longest = 36 // rank
    if dice.chance(0.5):
        settings["size"] = dice.setting(rank, 1, longest)
    else:
        factors = [
            dice.choice([0.3, 0.5, 1, 1.5, 2, 2, 3, 4, dice.uniform(0.2, 3)]) for _ in range(rank)
        ]
        settings["scale_factor"] = factors[0] if dice.chance(0.3) else factors
        settings["recompute_scale_factor"] = dice.chance(0.3)
    shape = [
        dice.randint(1, 2),
        dice.randint(1, 3),
        *(dice.randint(1, longest) for _ in range(rank)),
    ]
    return Case("interpolate", settings, [dice.reals(shape, dice.dtype())])


def is_faulty_in_pytorch(case: Case) -> bool:
    """Two faults of its CPU kernels, which docs/guide/pytorch.md lists."""
    sizes, settings = case.inputs[0].shape[2:], case.settings
    if "size" in settings:
        exact = [float(size) for size in each(settings["size"], len(sizes))]
    else:
        exact = [n * by for n, by in zip(sizes, each(settings["scale_factor"], len(sizes)))]
    if settings["mode"] == "nearest" and len(sizes) != 2:
        return any(to % 1 > 0 and int(to) in (n, 2 * n) for n, to in zip(sizes, exact))
    return bool(settings["antialias"]) and int(exact[-1]) == 1


def check(run: Run) -> Iterator[Row]:
    dice = Dice(0)
    cases = [draw_convolution(dice) for _ in range(CONVOLUTIONS)]
    while len(cases) < CONVOLUTIONS + INTERPOLATIONS:
        if not is_faulty_in_pytorch(case := draw_interpolation(dice)):
            cases.append(case)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Using padding='same' with even kernel")
        expected = [pytorch_outcome(case, getattr(F, case.name)) for case in cases]
    yield from compare(run, cases, expected)
