"""ViT-S and a text encoder. transformer_models.h has the same for Weft."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import nn

WIDTH = 384
TEXT_VOCABULARY, TEXT_LENGTH = 30522, 128


def _attend(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, heads: int
) -> torch.Tensor:
    """Each operand, and the result, is [batch, length, heads * features]."""
    split = [x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (query, key, value)]
    return F.scaled_dot_product_attention(*split).transpose(1, 2).flatten(2)


class SelfAttention(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        query, key, value = self.qkv(x).chunk(3, 2)
        return self.proj(_attend(query, key, value, self.heads))


def _feed_forward() -> nn.Module:
    return nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))


class _VitBlock(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(WIDTH)
        self.attn = SelfAttention(WIDTH, 6)
        self.norm2 = nn.LayerNorm(WIDTH)
        self.mlp = _feed_forward()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x + self.attn(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class VitSmall(nn.Module):  # type: ignore[misc]
    """ViT-S/16, for images of 224 by 224."""

    def __init__(self) -> None:
        super().__init__()
        self.cls_token = nn.Parameter(torch.randn(1, 1, WIDTH) * 0.02)
        self.pos_embed = nn.Parameter(torch.randn(1, 197, WIDTH) * 0.02)
        self.patch_embed = nn.Conv2d(3, WIDTH, 16, stride=16)
        self.blocks = nn.Sequential(*(_VitBlock() for _ in range(12)))
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, 1000)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        patches = self.patch_embed(images).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.cls_token.expand(images.shape[0], 1, WIDTH), patches], 1)
        return self.head(self.norm(self.blocks(tokens + self.pos_embed))[:, 0])


class _TextBlock(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.proj = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.norm1 = nn.LayerNorm(WIDTH)
        self.mlp = _feed_forward()
        self.norm2 = nn.LayerNorm(WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.norm1(x + self.proj(_attend(self.query(x), self.key(x), self.value(x), 12)))
        return self.norm2(x + self.mlp(x))


class TextEncoder(nn.Module):  # type: ignore[misc]
    """BERT's layers at the size of MiniLM-L6. It gives the mean of each sequence's features."""

    def __init__(self) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.randn(TEXT_LENGTH, WIDTH))
        self.tokens = nn.Embedding(TEXT_VOCABULARY, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)
        self.blocks = nn.Sequential(*(_TextBlock() for _ in range(6)))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.blocks(self.norm(self.tokens(ids) + self.positions)).mean(1)
