"""Whether two sides' first steps agree."""

from __future__ import annotations

import math
from collections.abc import Mapping

import torch

State = dict[str, torch.Tensor]

# Rounding flips the ReLUs whose input is near zero, so a gradient's error is about the square root
# of the forward pass's. Norms are steadier, and they catch a fault in one small tensor.
# PyTorch against itself on ResNet-50 at batches 1 and 4, worst of the first three figures: 0,
# 0.002, 0.005 between its two layouts, and 7e-6, 0.036, 0.039 with convolution operands rounded to
# TF32 in different ways. Against float32, bfloat16 gave 1.4e-4, 0.10, 0.037 and an output of 0.004,
# and TF32 an output of 0.003. MobileNetV2's update, at batch 16, moved by 0.10 with TF32.
_FLOAT32 = {"loss": 1e-5, "update": 0.02, "tensor_norm": 0.05, "output": 1e-4}
_TF32 = {"loss": 2e-4, "update": 0.15, "tensor_norm": 0.2, "output": 1e-2}
_BFLOAT16 = {"loss": 2e-3, "update": 0.3, "tensor_norm": 0.3, "output": 2e-2}

# A tensor's change may be rounding alone, as that of a bias which a later batch norm cancels. So
# each norm counts as at least this share of the median one.
_LEAST_NORM = 0.01


def network_bounds(name: str, dtype: str, on_gpu: bool) -> dict[str, float]:
    if dtype == "bfloat16":
        return _BFLOAT16
    # TF32 is for convolutions alone.
    with_tf32 = dict.fromkeys(("resnet50", "convnext_tiny", "vit_small", "unet"), _TF32)
    with_tf32["mobilenet_v2"] = {**_TF32, "update": 0.3}
    return with_tf32.get(name, _FLOAT32) if on_gpu else _FLOAT32


def _norms(tensors: list[torch.Tensor]) -> torch.Tensor:
    return torch.stack([torch.linalg.vector_norm(t, dtype=torch.float64) for t in tensors])


def _distances(ours: State, theirs: State, names: list[str]) -> torch.Tensor:
    return _norms([ours[name].float() - theirs[name].float() for name in names])


def _update_differences(ours: State, theirs: State, start: State) -> dict[str, float]:
    names = list(start)
    our_norms, their_norms = _distances(ours, start, names), _distances(theirs, start, names)
    scales = their_norms.clamp(min=_LEAST_NORM * their_norms.median())
    parameters = [name for name in names if ".running_" not in name and ".num_batches" not in name]
    size = their_norms[[names.index(name) for name in parameters]].norm()
    return {
        "update": (_distances(ours, theirs, parameters).norm() / size).item(),
        "tensor_norm": ((our_norms - their_norms).abs() / scales).max().item(),
    }


def differences(ours: State, theirs: State, start: State) -> dict[str, float]:
    """How far one step's results are from another's. Each figure is relative.

    loss, output, gradient: the L2 distance of that result, or of the worst one of that kind.
    update: the L2 distance between the changes to all parameters.
    tensor_norm: the largest difference between the norms of the changes to one parameter or buffer.
    """
    found = {}
    for kind in ("loss", "output", "gradient"):
        if names := [name for name in theirs if name.partition(":")[0] == kind]:
            sizes = _norms([theirs[name] for name in names])
            found[kind] = (_distances(ours, theirs, names) / sizes).max().item()
    if start and start.keys() <= theirs.keys():
        found |= _update_differences(ours, theirs, start)
    return found


def worst_distance(found: State, expected: State) -> float:
    """The largest relative L2 distance of a tensor. A NaN, which max() would skip, is infinite."""
    worst = 0.0
    for name, tensor in expected.items():
        if apart := (found[name] - tensor).norm():
            worst = max(worst, float((apart / tensor.norm()).nan_to_num(math.inf, math.inf)))
    return worst


def within(found: Mapping[str, float], bounds: Mapping[str, float]) -> bool:
    return all(value <= bounds[name] for name, value in found.items())


def describe(figures: Mapping[str, float]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {value:.1e}" for name, value in figures.items())
