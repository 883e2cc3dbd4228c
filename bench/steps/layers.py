"""The memory-bound layers as PyTorch runs them, with the tensors that all sides start from.

A layer's weights are all that it is differentiated by, its input included. Its batch is the rest.
"""

from __future__ import annotations

from collections.abc import Callable

import torch
import torch.nn.functional as F

from steps.agreement import State

# The elements in one unit of a case's batch.
ROW = 4096
_CHANNELS = 256


def _batch_norm_relu(weights: State, _: State) -> torch.Tensor:
    # Channels-last, as inside a convolutional network.
    x = weights["input"].permute(0, 3, 1, 2)
    y = F.batch_norm(x, None, None, weights["weight"], weights["bias"], training=True)
    return F.relu(y).permute(0, 2, 3, 1)


LAYERS: dict[str, Callable[[State, State], torch.Tensor]] = {
    "bias_gelu": lambda w, _: F.gelu(w["input"] + w["bias"]),
    "softmax": lambda w, _: F.softmax(w["input"], 1),
    "layer_norm": lambda w, _: F.layer_norm(w["input"], [ROW], w["weight"], w["bias"]),
    "batch_norm_relu": _batch_norm_relu,
    "cross_entropy": lambda w, batch: F.cross_entropy(w["input"], batch["labels"]),
}


def _adamw_tensors(rows: int) -> tuple[State, State]:
    """Matrices of up to 64 rows, a bias for each, and their gradients."""
    weights: State = {}
    for i, matrix in enumerate(torch.randn(rows, ROW).split(64)):
        weights |= {f"weight{i}": matrix * 0.02, f"bias{i}": torch.zeros(len(matrix))}
    return weights, {name: torch.randn_like(tensor) for name, tensor in weights.items()}


def make_tensors(name: str, rows: int) -> tuple[State, State]:
    """The weights and the batch, in which `upstream` is the gradient of the output."""
    if name == "adamw":
        return _adamw_tensors(rows)
    x = torch.randn([rows, 4, 4, _CHANNELS] if name == "batch_norm_relu" else [rows, ROW])
    if name == "cross_entropy":
        return {"input": x}, {"labels": torch.randint(ROW, [rows]), "upstream": torch.ones([])}
    weights = {"input": x}
    if name != "softmax":
        weights["bias"] = torch.randn(x.shape[-1])
    if "norm" in name:
        weights["weight"] = torch.rand(x.shape[-1]) + 0.5
    return weights, {"upstream": torch.randn_like(x)}
