"""The products that are timed. Both workers make their operands from these descriptions."""

from __future__ import annotations

import math
from dataclasses import dataclass

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Case:
    # matmul: a @ b. linear: a @ b.mT. heads: the same, of [batch, length, heads, width] tensors
    # with the heads moved in front. conv2d: padded by half of the window.
    op: str
    dtype: str
    a: Shape
    b: Shape
    gradients: bool = False
    stride: int = 1

    @property
    def multiply_adds(self) -> int:
        if self.op == "conv2d":
            pixels = math.prod(math.ceil(side / self.stride) for side in self.a[2:])
            forward = self.a[0] * pixels * math.prod(self.b)
        else:
            columns = self.b[{"matmul": -1, "linear": -2, "heads": 1}[self.op]]
            forward = math.prod(self.a) * columns
        return forward * (3 if self.gradients else 1)

    @property
    def repeats(self) -> int:
        """The calls in one sample, so that the clock's own time is lost in them."""
        return max(1, 1_000_000 // max(self.multiply_adds, 10_000))

    def command(self) -> str:
        shapes = (",".join(map(str, shape)) for shape in (self.a, self.b))
        words = [self.op, self.dtype, *shapes, int(self.gradients), self.stride, self.repeats]
        return " ".join(map(str, ["load", *words]))


CASES = {
    "f64-matmul-32": Case("matmul", "float64", (32, 32), (32, 32), gradients=True),
    "f64-matmul-256": Case("matmul", "float64", (256, 256), (256, 256), gradients=True),
    "f64-matmul-1024": Case("matmul", "float64", (1024, 1024), (1024, 1024), gradients=True),
    "f64-linear-tall": Case("linear", "float64", (20_000, 50), (128, 50), gradients=True),
    "f64-conv-small": Case("conv2d", "float64", (2, 8, 12, 12), (16, 8, 3, 3), gradients=True),
    "f64-conv-3x3": Case("conv2d", "float64", (8, 64, 28, 28), (64, 64, 3, 3), gradients=True),
    "f64-conv-1x1": Case("conv2d", "float64", (8, 256, 14, 14), (512, 256, 1, 1), gradients=True),
    "f64-conv-stem": Case("conv2d", "float64", (4, 3, 128, 128), (64, 3, 7, 7), True, stride=2),
    "f64-conv-groups": Case("conv2d", "float64", (8, 128, 28, 28), (128, 32, 3, 3), True),
    "batch-3x3": Case("matmul", "float32", (100_000, 3, 3), (100_000, 3, 3)),
    "batch-16": Case("matmul", "float32", (512, 16, 16), (512, 16, 16), gradients=True),
    "batch-512": Case("matmul", "float32", (4, 512, 512), (4, 512, 512), gradients=True),
    "heads-16": Case("heads", "float32", (8, 16, 8, 64), (8, 16, 8, 64), gradients=True),
    "heads-512": Case("heads", "float32", (2, 512, 8, 64), (2, 512, 8, 64), gradients=True),
    "groups-small": Case("conv2d", "float32", (2, 16, 12, 12), (16, 8, 3, 3), gradients=True),
    "groups-4": Case("conv2d", "float32", (8, 256, 28, 28), (256, 64, 3, 3), gradients=True),
    "groups-32": Case("conv2d", "float32", (8, 128, 56, 56), (128, 4, 3, 3), gradients=True),
    "one-row": Case("linear", "float32", (1, 2048), (8192, 2048)),
    "one-row-f16": Case("linear", "float16", (1, 2048), (8192, 2048)),
    "one-column": Case("linear", "float32", (100_000, 64), (1, 64), gradients=True),
    "f16-linear": Case("linear", "float16", (128, 1024), (1024, 1024)),
}
