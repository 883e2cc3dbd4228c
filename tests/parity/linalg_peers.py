"""What the rows of linalg_samples.cpp call."""

from __future__ import annotations

import torch
from torch import Tensor


def regular(x: Tensor) -> Tensor:
    """With a diagonal that outweighs the rest."""
    return x + torch.eye(*x.shape[-2:], dtype=x.dtype, device=x.device) * (4 * x.shape[-1])


def symmetric(x: Tensor) -> Tensor:
    return x + x.mT


def constant_sign(sign: Tensor, logarithm: Tensor) -> tuple[Tensor, Tensor]:
    """PyTorch's sign takes a gradient, which is zero for real matrices."""
    return sign.detach(), logarithm


def column_signs(vectors: Tensor) -> Tensor:
    """What makes the largest element of each column positive."""
    if vectors.numel() == 0:
        return vectors.sum(-2, keepdim=True)
    return vectors.gather(-2, vectors.abs().argmax(-2, keepdim=True)).sign().detach()


def signed_eigh(x: Tensor, triangle: str) -> tuple[Tensor, Tensor]:
    values, vectors = torch.linalg.eigh(x, triangle)
    return values, vectors * column_signs(vectors)


def signed_svd(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    u, values, vh = torch.linalg.svd(x, full_matrices=False)
    return u * column_signs(u), values, vh * column_signs(u).mT
