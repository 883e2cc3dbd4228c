"""The weights and batches that all sides start from, and whether their first steps agree."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import torch
import torchvision
from safetensors.torch import load_file, save_file

State = dict[str, torch.Tensor]


@dataclass
class Difference:
    """How far one first step is from another. Each figure is relative."""

    loss: float
    # The L2 distance between the changes to all parameters.
    update: float
    # The largest difference between the norms of the changes to one parameter or buffer.
    tensor_norm: float

    def within(self, bound: Difference) -> bool:
        return all(value <= vars(bound)[name] for name, value in vars(self).items())

    def __str__(self) -> str:
        return f"loss {self.loss:.1e}, update {self.update:.1e}, tensor norm {self.tensor_norm:.1e}"


# Rounding flips the ReLUs whose input is near zero, so a gradient's error is about the square root
# of the forward pass's. Norms are steadier, and they catch a fault in one small tensor.
# PyTorch against itself at batches 1 and 4, worst of each figure: 0, 0.002, 0.005 between its two
# layouts, and 7e-6, 0.036, 0.039 with convolution operands rounded to TF32 in different ways.
FLOAT32_BOUND = Difference(loss=1e-5, update=0.02, tensor_norm=0.05)
TF32_BOUND = Difference(loss=2e-4, update=0.15, tensor_norm=0.2)


def write_weights(path: Path) -> State:
    """torchvision's initial weights, but with each residual branch scaled down.

    At full scale the untrained network amplifies rounding until two right answers look unrelated.
    The values make no difference to the work.
    """
    torch.manual_seed(0)
    state: State = torchvision.models.resnet50().state_dict()
    for name, tensor in state.items():
        if name.endswith("bn3.weight"):
            tensor.fill_(0.1)
    save_file(state, path)
    return state


def write_batch(path: Path, shape: list[int]) -> None:
    torch.manual_seed(shape[0])
    save_file({"images": torch.randn(shape), "labels": torch.randint(1000, shape[:1])}, path)


@dataclass
class FirstStep:
    loss: float
    changes: State

    @staticmethod
    def read(loss: float, path: Path, start: State) -> FirstStep:
        after = load_file(path)
        return FirstStep(loss, {name: (after[name] - start[name]).double() for name in start})

    def difference_from(self, reference: FirstStep) -> Difference:
        ours, theirs = self.changes, reference.changes
        parameters = [name for name in theirs if name.endswith((".weight", ".bias"))]
        distance = torch.stack([(ours[name] - theirs[name]).norm() for name in parameters]).norm()
        size = torch.stack([theirs[name].norm() for name in parameters]).norm()
        norm_ratios = torch.stack([ours[name].norm() / theirs[name].norm() for name in theirs])
        return Difference(
            loss=abs(self.loss / reference.loss - 1),
            update=(distance / size).item(),
            tensor_norm=(norm_ratios - 1).abs().max().item(),
        )
