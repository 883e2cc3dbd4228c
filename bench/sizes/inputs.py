"""Reads the inputs that Weft's side drew, so that every side has the same ones."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from safetensors.torch import load_file

from steps.agreement import State


class Input(NamedTuple):
    # The extents that change from call to call.
    size: list[int]
    tensors: State


def load_inputs(path: str | Path, device: str = "cpu") -> list[Input]:
    """One for each call, in order."""
    calls: dict[int, State] = defaultdict(dict)
    for key, tensor in load_file(path).items():
        call, _, name = key.partition(".")
        # A copy is aligned, and need not be paged in from the file while it is timed.
        calls[int(call)][name] = tensor.to(device, copy=True)
    return [Input(calls[i].pop("size").tolist(), calls[i]) for i in range(len(calls))]
