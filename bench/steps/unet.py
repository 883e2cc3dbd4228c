"""A diffusion U-Net, which predicts the noise in an image. unet.h has the same for Weft."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import nn

from steps.transformer_models import SelfAttention

IMAGE, TIME_STEPS = (3, 32, 32), 1000
# The channels at 32, 16, 8 and 4 pixels.
_WIDTHS = (128, 256, 256, 256)
_ATTENTION_LEVEL = 1
_TIME_WIDTH = 512


class _Attention(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(32, width)
        self.attn = SelfAttention(width, 4)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        pixels = self.norm(x).flatten(2).transpose(1, 2)
        return x + self.attn(pixels).transpose(1, 2).reshape(x.shape)


class _Block(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int, attends: bool) -> None:
        super().__init__()
        self.norm1 = nn.GroupNorm(32, inputs)
        self.conv1 = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.time = nn.Linear(_TIME_WIDTH, outputs)
        self.norm2 = nn.GroupNorm(32, outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)
        self.attention = _Attention(outputs) if attends else nn.Identity()

    def forward(self, x: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
        y = self.conv1(F.silu(self.norm1(x))) + self.time(time)[:, :, None, None]
        return self.attention(self.shortcut(x) + self.conv2(F.silu(self.norm2(y))))


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        width = _WIDTHS[0]
        self.time = nn.Sequential(
            nn.Linear(width, _TIME_WIDTH), nn.SiLU(), nn.Linear(_TIME_WIDTH, _TIME_WIDTH), nn.SiLU()
        )
        self.stem = nn.Conv2d(3, width, 3, padding=1)
        self.down, self.downsample, self.up, self.upsample = (nn.ModuleList() for _ in range(4))
        skips = [width]
        for level, outputs in enumerate(_WIDTHS):
            if level > 0:
                self.downsample.append(nn.Conv2d(width, width, 3, stride=2, padding=1))
                skips.append(width)
            for _ in range(2):
                self.down.append(_Block(width, outputs, level == _ATTENTION_LEVEL))
                skips.append(width := outputs)
        self.middle = nn.ModuleList([_Block(width, width, True), _Block(width, width, False)])
        for level, outputs in reversed(list(enumerate(_WIDTHS))):
            for _ in range(3):
                self.up.append(_Block(width + skips.pop(), outputs, level == _ATTENTION_LEVEL))
                width = outputs
            if level > 0:
                self.upsample.append(nn.Conv2d(width, width, 3, padding=1))
        self.head = nn.Sequential(
            nn.GroupNorm(32, width), nn.SiLU(), nn.Conv2d(width, 3, 3, padding=1)
        )

    def forward(self, images: torch.Tensor, steps: torch.Tensor) -> torch.Tensor:
        half = _WIDTHS[0] // 2
        exponents = torch.arange(half, device=steps.device) * (-math.log(10000) / half)
        angles = steps.unsqueeze(1) * exponents.exp()
        time = self.time(torch.cat([angles.sin(), angles.cos()], 1))

        skips = [self.stem(images)]
        for i, block in enumerate(self.down):
            if i > 0 and i % 2 == 0:
                skips.append(self.downsample[i // 2 - 1](skips[-1]))
            skips.append(block(skips[-1], time))
        x = skips[-1]
        for block in self.middle:
            x = block(x, time)
        for i, block in enumerate(self.up):
            if i > 0 and i % 3 == 0:
                x = self.upsample[i // 3 - 1](F.interpolate(x, scale_factor=2))
            x = block(torch.cat([x, skips.pop()], 1), time)
        return self.head(x)
