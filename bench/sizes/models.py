"""The twins of decoder.h, encoder.h and force_field.h, which have the same names and sizes."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from steps.agreement import State

_HEAD_WIDTH, _KEY_HEADS, _POSITIONS = 64, 3, 1024
_PAD_ID = 0
_CUTOFF = 4.0


def _split_heads(x: Tensor) -> Tensor:
    return x.unflatten(2, (-1, _HEAD_WIDTH)).transpose(1, 2)


def _rotate(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return x * cosines + torch.cat([-second, first], -1) * sines


class _DecoderLayer(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.attention_norm = nn.RMSNorm(width, eps=1e-5)
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, _KEY_HEADS * _HEAD_WIDTH, bias=False)
        self.value = nn.Linear(width, _KEY_HEADS * _HEAD_WIDTH, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.mlp_norm = nn.RMSNorm(width, eps=1e-5)
        self.gate = nn.Linear(width, hidden, bias=False)
        self.up = nn.Linear(width, hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)
        self.key_cache = nn.Buffer(torch.empty(1, _KEY_HEADS, _POSITIONS, _HEAD_WIDTH))
        self.value_cache = nn.Buffer(torch.empty(1, _KEY_HEADS, _POSITIONS, _HEAD_WIDTH))

    def forward(self, x: Tensor, n: int, cosines: Tensor, sines: Tensor) -> Tensor:
        length = x.size(1)
        h = self.attention_norm(x)
        self.key_cache[:, :, n - length : n] = _rotate(_split_heads(self.key(h)), cosines, sines)
        self.value_cache[:, :, n - length : n] = _split_heads(self.value(h))
        mixed = F.scaled_dot_product_attention(
            _rotate(_split_heads(self.query(h)), cosines, sines),
            self.key_cache.narrow(2, 0, n),
            self.value_cache.narrow(2, 0, n),
            is_causal=length > 1,
            enable_gqa=True,
        )
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        h = self.mlp_norm(x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))


class Decoder(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int = 576) -> None:
        super().__init__()
        self.embeddings = nn.Parameter(torch.empty(49152, width))
        self.layers = nn.ModuleList(_DecoderLayer(width, hidden=1536) for _ in range(30))
        self.norm = nn.RMSNorm(width, eps=1e-5)
        self.cosines = nn.Buffer(torch.empty(_POSITIONS, _HEAD_WIDTH))
        self.sines = nn.Buffer(torch.empty(_POSITIONS, _HEAD_WIDTH))

    def forward(self, ids: Tensor, n: int) -> Tensor:
        length = ids.size(1)
        cosines = self.cosines.narrow(0, n - length, length)
        sines = self.sines.narrow(0, n - length, length)
        x = F.embedding(ids, self.embeddings)
        for layer in self.layers:
            x = layer(x, n, cosines, sines)
        return F.linear(self.norm(x[:, -1]), self.embeddings)


class Encoder(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int = 256) -> None:
        super().__init__()
        self.tokens = nn.Embedding(8192, width)
        self.positions = nn.Embedding(192, width)
        layer = nn.TransformerEncoderLayer(
            width, 4, 4 * width, dropout=0, activation="gelu", batch_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, num_layers=4)
        self.head = nn.Linear(width, 16)

    def forward(self, ids: Tensor) -> Tensor:
        padding = ids == _PAD_ID
        x = self.tokens(ids) + self.positions(torch.arange(ids.size(1), device=ids.device))
        features = self.encoder(x, src_key_padding_mask=padding)
        real = (~padding).unsqueeze(2)
        return self.head((features * real).sum(1) / real.sum(1))


class _Mlp(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, hidden)
        self.second = nn.Linear(hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(F.softplus(self.first(x)) - math.log(2))


class _Interaction(nn.Module):  # type: ignore[misc]
    def __init__(self, gaussians: int, width: int) -> None:
        super().__init__()
        self.filter = _Mlp(gaussians, width, width)
        self.project = nn.Linear(width, width, bias=False)
        self.update = _Mlp(width, width, width)


class ForceField(nn.Module):  # type: ignore[misc]
    def __init__(self, gaussians: int = 32, width: int = 64) -> None:
        super().__init__()
        self.species = nn.Embedding(10, width)
        self.interactions = nn.ModuleList(_Interaction(gaussians, width) for _ in range(3))
        self.readout = _Mlp(width, width, 1)
        self.centres = nn.Buffer(torch.empty(gaussians))

    def energy(self, positions: Tensor, system: State) -> Tensor:
        senders, receivers = system["senders"], system["receivers"]
        offsets = positions.index_select(0, senders) - positions.index_select(0, receivers)
        distances = offsets.square().sum(1, keepdim=True).sqrt()
        basis = torch.exp(-4 * (distances - self.centres).square())
        envelope = 0.5 * (torch.cos(distances * (math.pi / _CUTOFF)) + 1)
        x = self.species(system["species"])
        for block in self.interactions:
            messages = block.project(x).index_select(0, senders) * (block.filter(basis) * envelope)
            x = x + block.update(torch.zeros_like(x).index_add(0, receivers, messages))
        return self.readout(x).sum()

    def loss(self, system: State) -> Tensor:
        positions = system["positions"]
        if torch.compiler.is_compiling():
            # A compiled graph has no double backward. This way the forces are part of its forward
            # pass, so all of the second derivative is compiled.
            slopes, total = torch.func.grad_and_value(self.energy)(positions, system)
        else:
            positions = positions.detach().requires_grad_()
            total = self.energy(positions, system)
            (slopes,) = torch.autograd.grad(total, positions, create_graph=True)
        energy_error = F.mse_loss(total / positions.size(0), system["energy"])
        return energy_error + F.mse_loss(-slopes, system["forces"])
