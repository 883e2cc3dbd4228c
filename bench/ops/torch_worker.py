"""PyTorch's side: torch_worker.py DEVICE THREADS. It answers as worker.cpp does, and also draws.

`draw` reads a case from the file "case", and writes its inputs to "given" for Weft's side.
"""

from __future__ import annotations

import json
import math
import re
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from harness import answer_commands
from ops.cases import Input

Tensors = list[torch.Tensor]
_PROBES = 61
_NAMES: dict[str, Any] = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "math": math}
_NAMES |= {
    "nan": math.nan,
    "inf": math.inf,
    "like": lambda x: {"dtype": x.dtype, "device": x.device},
    "regular": lambda x: x + torch.eye(*x.shape[-2:], **_NAMES["like"](x)) * (4 * x.shape[-1]),
    "symmetric": lambda x: x + x.mT,
}


def _values(wanted: Input) -> torch.Tensor:
    dtype = getattr(torch, wanted.dtype)
    if dtype == torch.bool:
        return torch.rand(wanted.shape) < 0.5
    if dtype.is_floating_point:
        values = torch.empty(wanted.shape).uniform_(wanted.low, wanted.high).to(dtype)
        return values.sort().values if wanted.mark == "^" else values
    low, count = round(wanted.low), round(wanted.high) + 1
    if wanted.mark != "!":
        return torch.randint(low, count, wanted.shape, dtype=dtype)
    shifts = torch.randint(count, [*wanted.shape[:-1], 1])
    return ((torch.randperm(count)[: wanted.shape[-1]] + shifts) % count).to(dtype)


def _flatten(result: Any) -> Tensors:
    if isinstance(result, (tuple, list)):
        return [tensor for item in result for tensor in _flatten(item)]
    return [result]


class Side:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.inputs: Tensors = []
        self.forward: Callable[[Tensors], Any] = list
        self.step: Callable[[], Any] = list

    def draw(self) -> list[float]:
        case = json.loads(Path("case").read_text())
        torch.manual_seed(0)
        self.inputs, self.step, given = [], list, {}
        for i, wanted in enumerate(Input(**fields) for fields in case["inputs"]):
            stored = given[str(i)] = _values(wanted).permute(wanted.order).contiguous()
            back = given[f"order{i}"] = torch.tensor(wanted.order, dtype=torch.int64).argsort()
            self.inputs.append(stored.to(self.device).permute(back.tolist()))
        save_file(given, "given")
        call = eval(f"lambda x: ({case['python']})", _NAMES)
        self.forward = call
        if case["dense"]:
            self.forward = lambda x: [result.contiguous() for result in _flatten(call(x))]
        return []

    def _step(self, backward: bool) -> Callable[[], Any] | None:
        forward = self.forward
        inputs = [
            x.detach().requires_grad_(backward and x.is_floating_point()) for x in self.inputs
        ]
        if not backward:
            return lambda: forward(inputs)
        variables = [x for x in inputs if x.requires_grad]
        cotangents = [y.detach().cos() for y in _flatten(forward(inputs)) if y.requires_grad]

        def step() -> Any:
            results = _flatten(forward(inputs))
            torch.autograd.backward([y for y in results if y.requires_grad], cotangents)
            for variable in variables:
                results.append(variable.grad)
                variable.grad = None
            return results

        return step if cotangents else None

    def prepare(self, _jitted: str, backward: str) -> list[float]:
        try:
            step = self._step(backward == "1")
            if step is None:
                return [0]
            results = [y.detach().reshape(-1) for y in _flatten(step()) if y is not None]
        except RuntimeError as error:
            # It has no kernel for some dtypes, and no derivative for some ops.
            if not re.search(
                "not implemented|Low precision|float (or|and) double|of float, d", str(error)
            ):
                raise
            return [0]
        self.step = step
        return [1, 0, *(v for y in results for v in y[:: len(y) // _PROBES | 1].double().tolist())]

    def time(self, budget: str) -> list[float]:
        times: list[float] = []
        end = time.perf_counter() + float(budget) / 1e3
        while (start := time.perf_counter()) < end or not times:
            self.step()
            if self.device.type == "cuda":
                torch.cuda.synchronize(self.device)
            times.append((time.perf_counter() - start) * 1e3)
        return [statistics.median_low(times), min(times)]


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(int(sys.argv[2]))
    side = Side(torch.device(sys.argv[1]))
    answer_commands({"draw": side.draw, "prepare": side.prepare, "time": side.time})


if __name__ == "__main__":
    main()
