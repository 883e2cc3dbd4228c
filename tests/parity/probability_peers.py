"""What the rows of probability_samples.cpp call."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.distributions import Distribution

D = torch.distributions


def spread(x: Tensor) -> Tensor:
    return x @ x.mT + torch.eye(x.shape[-1], dtype=x.dtype, device=x.device)


def measures(
    p: Distribution, q: Distribution, value: Tensor, *others: Distribution
) -> list[Tensor]:
    return [p.log_prob(value), p.entropy(), *(D.kl_divergence(p, each) for each in (q, *others))]
