"""500 random tf_ pools against TensorFlow, if WEFT_TF_PYTHON names a Python that has it."""

from __future__ import annotations

import json
import math
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from spatial_cases import Case, Dice, Outcome, compare

from harness import Row, Run

CASES = 500
LONGEST = {1: 24, 2: 12, 3: 7}


def draw(dice: Dice) -> Case:
    rank, kind = dice.randint(1, 3), dice.choice(["max", "avg"])
    window = dice.sizes(rank, 1, 6 - rank)
    padding = dice.choice(["VALID", "SAME", "SAME", "SAME_LOWER", "EXPLICIT"])

    def margins() -> list[int]:
        if padding != "EXPLICIT":
            return [0] * rank
        if dice.chance(0.1):
            return dice.sizes(rank, 0, 3)
        return [dice.randrange(max(cells, 1)) for cells in window]

    settings = {
        "pool_size": window,
        "strides": dice.sizes(rank, 1, 4) if dice.chance(0.8) else None,
        "padding": padding,
        "padding_before": margins(),
        "padding_after": margins(),
        "channels_last": dice.chance(0.6),
    }
    sizes, channels = [dice.randint(1, LONGEST[rank]) for _ in range(rank)], dice.randint(1, 5)
    shape = [*sizes, channels] if settings["channels_last"] else [channels, *sizes]
    batch = [dice.randint(1, 3)] if dice.chance(0.8) else []
    # TensorFlow's maximum skips NaN in its value but not in its gradient, and makes -inf finite.
    specials = [math.inf] if kind == "max" else [math.nan, math.inf, -math.inf]
    x = dice.awkward([*batch, *shape], specials)
    if rank == 3:
        # There it has no float64, and no rule for which element of a tie gets the gradient.
        x = dice.reals(x.shape, torch.float32) if kind == "max" else x.float()
    return Case(f"tf_{kind}_pool_{rank}d", settings, [x])


def tensorflow_outcomes(python: str, folder: Path, cases: list[Case]) -> list[Outcome]:
    calls, inputs, results = (folder / name for name in ("tf.json", "tf_in.npz", "tf_out.npz"))
    calls.write_text(json.dumps([{"kind": c.name.split("_")[1], **c.settings} for c in cases]))
    np.savez(inputs, *(case.inputs[0].numpy() for case in cases))
    command = [python, Path(__file__).with_name("tf_oracle.py"), calls, inputs, results]
    # TensorFlow's own kernels, whatever the processor.
    settings = {**os.environ, "TF_ENABLE_ONEDNN_OPTS": "0", "TF_CPP_MIN_LOG_LEVEL": "3"}
    print(
        "TensorFlow", subprocess.check_output([*map(str, command)], env=settings, text=True), end=""
    )
    given = np.load(results)
    return [
        [torch.from_numpy(given[f"{number}.{what}"]) for what in ("value", "gradient")]
        if f"{number}.value" in given
        else None
        for number in range(len(cases))
    ]


def check(run: Run) -> Iterator[Row]:
    python = os.environ.get("WEFT_TF_PYTHON")
    if not python:
        print("Skipped: WEFT_TF_PYTHON is not set.")
        return
    dice = Dice(0)
    cases = [draw(dice) for _ in range(CASES)]
    yield from compare(run, cases, tensorflow_outcomes(python, run.folder, cases))
