"""The networks as PyTorch runs them, with the weights and batches that all sides start from."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
import torchvision
from torch import nn

from steps import transformer_models, unet
from steps.agreement import State


class Gpt2Sizes(NamedTuple):
    vocabulary: int
    positions: int
    width: int
    layers: int
    heads: int


# These sizes are also in worker.cpp.
GPT2_SIZES = {
    "gpt2": Gpt2Sizes(8192, 128, 256, 4, 4),
    "gpt2_124m": Gpt2Sizes(50257, 1024, 768, 12, 12),
}
_MLP_INPUTS, _MLP_WIDTH, _MLP_CLASSES = 784, 512, 10
_ENCODER_WIDTH, _ENCODER_HEADS, _ENCODER_LAYERS, _ENCODER_CLASSES = 256, 4, 4, 16
ENCODER_LENGTHS = {"encoder_short": 200, "encoder_long": 1500}


class _Projection(nn.Module):  # type: ignore[misc]
    """A linear layer whose weight is [in, out], as in GPT-2's checkpoints."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, outputs) * 0.02)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.linear(x, self.weight.t(), self.bias)


class _Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.ln_1 = nn.LayerNorm(width)
        self.attn = nn.ModuleDict(
            {"c_attn": _Projection(width, 3 * width), "c_proj": _Projection(width, width)}
        )
        self.ln_2 = nn.LayerNorm(width)
        self.mlp = nn.ModuleDict(
            {"c_fc": _Projection(width, 4 * width), "c_proj": _Projection(4 * width, width)}
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = self.attn.c_attn(self.ln_1(x)).chunk(3, dim=2)
        heads = [part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts]
        mixed = F.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.attn.c_proj(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp.c_proj(F.gelu(self.mlp.c_fc(self.ln_2(x)), approximate="tanh"))


class _Gpt2(nn.Module):  # type: ignore[misc]
    def __init__(self, sizes: Gpt2Sizes) -> None:
        super().__init__()
        self.wte = nn.Embedding(sizes.vocabulary, sizes.width)
        self.wpe = nn.Embedding(sizes.positions, sizes.width)
        self.h = nn.Sequential(*(_Block(sizes.width, sizes.heads) for _ in range(sizes.layers)))
        self.ln_f = nn.LayerNorm(sizes.width)
        for table in (self.wte, self.wpe):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        features = self.ln_f(self.h(self.wte(ids) + self.wpe.weight))
        return F.linear(features, self.wte.weight).flatten(0, 1)


class _Encoder(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(
            _ENCODER_WIDTH, _ENCODER_HEADS, 4 * _ENCODER_WIDTH, 0, "gelu", batch_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, _ENCODER_LAYERS)
        self.head = nn.Linear(_ENCODER_WIDTH, _ENCODER_CLASSES)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.encoder(x).mean(1))


def _mlp() -> nn.Module:
    return nn.Sequential(
        nn.Linear(_MLP_INPUTS, _MLP_WIDTH),
        nn.ReLU(),
        nn.Linear(_MLP_WIDTH, _MLP_WIDTH),
        nn.ReLU(),
        nn.Linear(_MLP_WIDTH, _MLP_CLASSES),
    )


# None has dropout, since the sides would draw different masks.
NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "resnet50": torchvision.models.resnet50,
    "mobilenet_v2": lambda: torchvision.models.mobilenet_v2(dropout=0),
    "convnext_tiny": lambda: torchvision.models.convnext_tiny(stochastic_depth_prob=0),
    "vit_small": transformer_models.VitSmall,
    "unet": unet.UNet,
    "text_encoder": transformer_models.TextEncoder,
    **{name: partial(_Gpt2, sizes) for name, sizes in GPT2_SIZES.items()},
    "mlp": _mlp,
    **dict.fromkeys(ENCODER_LENGTHS, _Encoder),
}
# The others train by SGD with momentum.
WITH_ADAMW = {*GPT2_SIZES, "convnext_tiny", "vit_small", "unet"}


def _fit_running_statistics(net: nn.Module) -> None:
    """Scales each batch norm's to the convolution before it.

    MobileNetV2's depthwise weights start so small that its logits in eval mode would otherwise not
    depend on the image, and a fault in an early layer would go unseen.
    """
    layers = list(net.modules())
    for convolution, norm in zip(layers, layers[1:]):
        if isinstance(norm, nn.BatchNorm2d):
            # The ReLU that follows halves the mean square.
            gain = convolution.weight.detach().square().flatten(1).sum(1) / 2
            norm.running_mean *= gain.sqrt()
            norm.running_var *= gain


def make_weights(name: str) -> State:
    """The initial weights, but with each convolutional residual branch scaled down.

    At full scale an untrained network amplifies rounding until two right answers look unrelated.
    Running statistics are drawn at random, so that inference depends on them. The values make no
    difference to the work.
    """
    net = NETWORKS[name]()
    for module in net.modules():
        if isinstance(module, torchvision.models.resnet.Bottleneck):
            nn.init.constant_(module.bn3.weight, 0.1)
        elif getattr(module, "use_res_connect", False):
            nn.init.constant_(module.conv[-1].weight, 0.1)
        elif isinstance(module, torchvision.models.convnext.CNBlock):
            # Its own 1e-6 would hide a fault in the branch.
            nn.init.constant_(module.layer_scale, 0.1)
        elif isinstance(module, nn.BatchNorm2d):
            module.running_mean.normal_(0, 0.1)
            module.running_var.uniform_(0.5, 1.5)
    if name == "mobilenet_v2":
        _fit_running_statistics(net)
    return dict(net.state_dict())


def inputs(batch: State) -> State:
    """The network's arguments, in order. The rest of a batch is for the loss."""
    return {name: batch[name] for name in ("input", "time") if name in batch}


def loss(net: nn.Module, batch: State) -> torch.Tensor:
    output = net(*inputs(batch).values())
    if "labels" in batch:
        return F.cross_entropy(output, batch["labels"])
    return F.mse_loss(output, batch["target"])


def make_batch(name: str, size: int) -> State:
    if name == "unet":
        images, noise = (torch.randn(size, *unet.IMAGE) for _ in range(2))
        return {"input": images, "time": torch.randint(unet.TIME_STEPS, [size]), "target": noise}
    if name == "text_encoder":
        shape = [size, transformer_models.TEXT_LENGTH]
        ids = torch.randint(transformer_models.TEXT_VOCABULARY, shape)
        return {"input": ids, "target": torch.randn(size, transformer_models.WIDTH)}
    if sizes := GPT2_SIZES.get(name):
        ids = torch.randint(sizes.vocabulary, [size, sizes.positions + 1])
        return {"input": ids[:, :-1].clone(), "labels": ids[:, 1:].flatten().clone()}
    if length := ENCODER_LENGTHS.get(name):
        labels = torch.randint(_ENCODER_CLASSES, [size])
        return {"input": torch.randn(size, length, _ENCODER_WIDTH), "labels": labels}
    shape, classes = ([_MLP_INPUTS], _MLP_CLASSES) if name == "mlp" else ([3, 224, 224], 1000)
    return {"input": torch.randn(size, *shape), "labels": torch.randint(classes, [size])}
