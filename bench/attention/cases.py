"""The shapes of attention that are timed, and how both workers run one."""

from __future__ import annotations

from dataclasses import dataclass

DTYPES = ["float32", "bfloat16"]


@dataclass(frozen=True)
class Case:
    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    features: int = 64
    is_causal: bool = False
    # A boolean mask hides up to half of each sequence's keys.
    padded: bool = False
    backward: bool = True

    @property
    def flops(self) -> float:
        """Two products forward and five backward, over the scores that a causal mask leaves."""
        scores = self.batch * self.heads * self.queries * self.keys / (2 if self.is_causal else 1)
        return 2 * scores * self.features * (7 if self.backward else 2)


CASES = {
    "128": Case(16, 8, 8, 128, 128),
    "128-causal": Case(16, 8, 8, 128, 128, is_causal=True),
    "197-padded": Case(8, 6, 6, 197, 197, padded=True),
    "512": Case(2, 8, 8, 512, 512),
    "512-causal-wide": Case(2, 4, 4, 512, 512, features=128, is_causal=True),
    "2048-causal-groups": Case(1, 9, 3, 2048, 2048, is_causal=True),
    "2048-forward": Case(1, 4, 4, 2048, 2048, backward=False),
    "8192": Case(1, 2, 2, 8192, 8192),
    "8192-causal": Case(1, 2, 2, 8192, 8192, is_causal=True),
    "1-of-8192": Case(1, 32, 8, 1, 8192, features=128, backward=False),
}
