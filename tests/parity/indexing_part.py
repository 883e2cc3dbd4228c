"""Random index expressions, read and written; the error is how many differ."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch

from harness import Row, Run

COUNT = 3000


def counting(shape: list[int], first: int) -> torch.Tensor:
    return torch.arange(first, first + math.prod(shape)).view(shape)


def array(values: list[int], shape: list[int], dtype: torch.dtype) -> torch.Tensor:
    return torch.tensor(values, dtype=dtype).view(shape)


def outcome(case: dict[str, Any]) -> dict[str, Any]:
    """`case` with PyTorch's results in place of Weft's."""
    x = counting(case["shape"], 0)
    try:
        result = x[case["index"]]
    except IndexError:
        return case | {"read": None}
    if case["read"] is None and result.numel() == 0:
        return case | {"unchecked": True}
    read = (list(result.shape), result.flatten().tolist())
    if read == case["read"]:
        x[case["index"]] = counting(case["values"], 1000)
    return case | {"read": read, "written": x.flatten().tolist()}


def check(run: Run) -> Iterator[Row]:
    lines = run.worker("indexing", run.device, COUNT).splitlines()
    cases = [eval(line, {"array": array}) for line in lines]
    outcomes = [outcome(case) for case in cases]
    # PyTorch does not check the range of indices that select nothing: see docs/guide/pytorch.md.
    unchecked = sum("unchecked" in theirs for theirs in outcomes)
    different = [
        line
        for line, ours, theirs in zip(lines, cases, outcomes, strict=True)
        if ours != theirs and "unchecked" not in theirs
    ]
    refused = sum(case["read"] is None for case in cases)
    note = "\n".join([f"{refused} refused, {unchecked} of them by Weft alone", *different[:10]])
    yield Row(f"{len(cases)} expressions", len(different), 0, note)
