"""PyTorch's side: torch_worker.py DEVICE THREADS. The commands are those of worker.cpp."""

from __future__ import annotations

import time
import timeit
from typing import Any

import torch

from harness import serve_pytorch
from overhead.cases import CASES

_OPS_PER_SAMPLE = 600
_LAYERS = 100
# Copies of the expression in the loop's body, so that the loop itself costs next to nothing.
_UNROLL = 10


def _layers(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    for _ in range(_LAYERS):
        x = torch.relu(x * w + 0.5)
    return x


def _transposed_layers(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    for _ in range(_LAYERS):
        x = x.t() * w + 0.5
    return x


class Side:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.timer = timeit.Timer()

    def load(self, case: str) -> list[float]:
        a = torch.arange(16.0, device=self.device) - 4
        b = torch.full([16], 0.5, device=self.device)
        names: dict[str, Any] = {
            "a": a,
            "b": b,
            "w": b.clone().requires_grad_(),
            "square_a": a.view(4, 4).clone(),
            "square_b": b.view(4, 4).clone(),
            "relu": torch.relu,
            "matmul": torch.matmul,
            "grad": torch.autograd.grad,
            "layers": _layers,
            "transposed_layers": _transposed_layers,
        }
        self.timer = timeit.Timer("; ".join([CASES[case]] * _UNROLL), globals=names)
        return [eval(CASES[case], names).sum().item()]

    def _sample(self) -> float:
        start = time.perf_counter()
        self.timer.timeit(_OPS_PER_SAMPLE // _UNROLL)
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return (time.perf_counter() - start) * 1e3 * 1000 / _OPS_PER_SAMPLE

    def time(self, count: str) -> list[float]:
        return [self._sample() for _ in range(int(count))]


if __name__ == "__main__":
    serve_pytorch(Side, "load", "time")
