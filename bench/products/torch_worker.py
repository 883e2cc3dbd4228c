"""PyTorch's side: torch_worker.py DEVICE THREADS. The commands are those of worker.cpp."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence

import torch

from harness import serve_pytorch

Step = Callable[[], Sequence[torch.Tensor]]


def _noise(shape: Sequence[int], seed: float) -> torch.Tensor:
    index = torch.arange(math.prod(shape), dtype=torch.float64)
    return (index * index * seed).sin().view(*shape)


def _digest(result: torch.Tensor) -> list[float]:
    values = result.detach().cpu().double()
    weights = _noise(values.shape, 0.37)
    return [values.norm().item(), ((values * weights).sum() / weights.norm()).item()]


def _apply(op: str, a: torch.Tensor, b: torch.Tensor, stride: int) -> torch.Tensor:
    if op == "matmul":
        return a @ b
    if op == "linear":
        return torch.nn.functional.linear(a, b)
    if op == "heads":
        return a.transpose(1, 2) @ b.transpose(1, 2).mT
    groups = a.size(1) // b.size(1)
    return torch.nn.functional.conv2d(a, b, None, stride, b.size(2) // 2, 1, groups)


class Side:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.step: Step = list
        self.repeats = 1

    def load(self, op: str, dtype: str, *words: str) -> list[float]:
        shapes = [[int(size) for size in word.split(",")] for word in words[:2]]
        gradients, stride, self.repeats = map(int, words[2:])

        def make_step(layout: torch.memory_format) -> Step:
            def make(shape: Sequence[int], seed: float) -> torch.Tensor:
                values = _noise(shape, seed)
                return values.to(self.device, getattr(torch, dtype), memory_format=layout)

            a = make(shapes[0], 0.7).requires_grad_(bool(gradients))
            b = make(shapes[1], 1.3).requires_grad_(bool(gradients))
            dy = make(_apply(op, a, b, stride).shape, 2.1)

            def step() -> Sequence[torch.Tensor]:
                y = _apply(op, a, b, stride)
                return [y, *torch.autograd.grad(y, [a, b], dy)] if gradients else [y]

            return step

        # A convolution gets whichever layout is faster.
        layouts = [torch.contiguous_format] + [torch.channels_last] * (op == "conv2d")
        steps = map(make_step, layouts)
        self.step = min(steps, key=lambda step: min(self._sample(step) for _ in range(4)))
        return [number for result in self.step() for number in _digest(result)]

    def _sample(self, step: Step) -> float:
        start = time.perf_counter()
        for _ in range(self.repeats):
            step()
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return (time.perf_counter() - start) * 1e3 / self.repeats

    def time(self, count: str) -> list[float]:
        return [self._sample(self.step) for _ in range(int(count))]


if __name__ == "__main__":
    serve_pytorch(Side, "load", "time")
