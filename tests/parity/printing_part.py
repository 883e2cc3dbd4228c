"""The text of printed tensors, over shapes, magnitudes, dtypes and print options."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

import torch
from safetensors.torch import save_file

from harness import Row, Run

SHAPES = [
    [],
    [0],
    [2, 0],
    [3],
    [29],
    [2, 11],
    [2, 2, 3],
    [2, 1, 2, 2],
    [1200],
    [40, 30],
    [7, 7, 30],
]
SCALES = [0, 1e-6, 0.01, 1, 50, 1e5, 1e10]
DTYPES = [torch.bool, torch.uint8, torch.int32, torch.int64]
DTYPES += [torch.float16, torch.bfloat16, torch.float32, torch.float64]
# precision, threshold, edgeitems, linewidth, sci_mode
OPTIONS = [
    (4, 1000, 3, 80, None),
    (1, 10, 1, 40, True),
    (7, 100, 4, 120, False),
    (0, 5, 0, 10, None),
]
SUFFIXES = re.compile(r",\s+(?=size=|dtype=)")


def samples() -> Iterator[torch.Tensor]:
    torch.manual_seed(0)
    for shape in SHAPES:
        for scale in SCALES:
            x = torch.randn(shape, dtype=torch.float64) * scale
            yield from (x.to(dtype) for dtype in DTYPES)
            yield x.round().float()
            for special in (0, math.nan, -math.inf):
                yield torch.where(torch.rand(shape) < 0.3, special, x).float()


def in_cpp_spelling(text: str) -> str:
    text = text.replace("True", "true").replace("False", "false").replace("torch.", "")
    return re.sub(r"size=\((.*?),?\)", r"size=[\1]", text)


def check(run: Run) -> Iterator[Row]:
    tensors = {str(number): x for number, x in enumerate(samples())}
    path = run.folder / "printed.safetensors"
    save_file(tensors, path)
    for precision, threshold, edgeitems, linewidth, sci_mode in OPTIONS:
        torch.set_printoptions(precision, threshold, edgeitems, linewidth, sci_mode=sci_mode)
        output = run.worker("printing", path, precision, threshold, edgeitems, linewidth, sci_mode)
        printed = dict(entry.split(":", 1) for entry in output.split("#")[1:])
        faults = 0
        for name, x in tensors.items():
            ours, theirs = printed[name], in_cpp_spelling(str(x))
            # A dtype's shorter name may fit on a line where PyTorch's does not.
            if SUFFIXES.split(ours) != SUFFIXES.split(theirs):
                faults += 1
                if faults <= 2:
                    print(f"Weft:\n{ours}\nPyTorch:\n{theirs}")
        yield Row(f"{len(tensors)} tensors, precision {precision}, width {linewidth}", faults, 0)
    torch.set_printoptions(profile="default")
