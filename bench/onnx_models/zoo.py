"""The ONNX models that `./dev parity onnx` checks and `./dev bench onnx` times.

Two are published files. The others are architectures with random weights, as each of PyTorch's two
exporters writes them. Exports are kept in the build folder, since they take minutes.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download

Inputs = dict[str, torch.Tensor]


class Wrapped(torch.nn.Module):  # type: ignore[misc]
    """A model of transformers, with positional inputs and a tuple of outputs."""

    def __init__(self, model: Any, inputs: list[str], outputs: list[str], **fixed: Any) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs, self.fixed = model, inputs, outputs, fixed

    def forward(self, *values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.model(**dict(zip(self.inputs, values)), **self.fixed)
        return tuple(result[name] for name in self.outputs)


class Tagger(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(128, 256, num_layers=2, batch_first=True, bidirectional=True)
        self.head = torch.nn.Linear(512, 32)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.head(self.lstm(features)[0])


def _images(*shapes: tuple[int, int, int]) -> Callable[[int], Inputs]:
    return lambda size: {"pixel_values": torch.randn(shapes[size][0], 3, *shapes[size][1:])}


def _tokens(*names: str) -> Callable[[int], Inputs]:
    def make(size: int) -> Inputs:
        shape = [(1, 128), (3, 37)][size]
        mask = torch.ones(shape, dtype=torch.int64)
        mask[1:, -5:] = 0
        inputs = {"input_ids": torch.randint(1000, 20000, shape), "attention_mask": mask}
        inputs["token_type_ids"] = torch.zeros_like(mask)
        return {name: inputs[name] for name in names}

    return make


def _speech(size: int) -> Inputs:
    batch, length = [(1, 32), (2, 9)][size]
    return {
        "input_features": torch.randn(batch, 80, 3000),
        "decoder_input_ids": torch.randint(1000, 20000, (batch, length)),
        "decoder_attention_mask": torch.ones(batch, length, dtype=torch.int64),
    }


def _phonemes(size: int) -> Inputs:
    length = [81, 33][size]
    return {
        "input": torch.randint(3, 60, (1, length)),
        "input_lengths": torch.tensor([length]),
        # The scales of the noise, the length and the durations' noise.
        "scales": torch.tensor([0.0, 1.0, 0.0]),
    }


def _convnext() -> torch.nn.Module:
    # At the usual 1e-6, the blocks would not show in the output.
    return torchvision.models.convnext_tiny(layer_scale=0.5)


def _vit() -> Wrapped:
    model = transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000))
    return Wrapped(model, ["pixel_values"], ["logits"])


def _bert() -> Wrapped:
    model = transformers.BertModel(transformers.BertConfig())
    return Wrapped(model, ["input_ids", "attention_mask"], ["last_hidden_state", "pooler_output"])


def _gpt2() -> Wrapped:
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config())
    return Wrapped(model, ["input_ids", "attention_mask"], ["logits"], use_cache=False)


def _whisper() -> Wrapped:
    # The defaults are those of whisper-tiny.
    model = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig())
    return Wrapped(model, list(_speech(0)), ["logits"], use_cache=False)


def _detr() -> Wrapped:
    backbone = transformers.ResNetConfig(out_features=["stage4"])
    model = transformers.DetrForObjectDetection(transformers.DetrConfig(backbone_config=backbone))
    return Wrapped(model, ["pixel_values"], ["logits", "pred_boxes"])


@dataclass
class Architecture:
    build: Callable[[], torch.nn.Module]
    # For size 0, which is timed, and size 1, which is the exporter's example.
    inputs: Callable[[int], Inputs]


ARCHITECTURES = {
    "resnet50": Architecture(torchvision.models.resnet50, _images((1, 224, 224), (2, 160, 192))),
    "convnext": Architecture(_convnext, _images((1, 224, 224), (2, 160, 192))),
    "vit": Architecture(_vit, _images((1, 224, 224), (2, 224, 224))),
    "bert": Architecture(_bert, _tokens("input_ids", "attention_mask")),
    "gpt2": Architecture(_gpt2, _tokens("input_ids", "attention_mask")),
    "whisper": Architecture(_whisper, _speech),
    "detr": Architecture(_detr, _images((1, 480, 640), (2, 256, 320))),
    "lstm": Architecture(
        Tagger, lambda size: {"features": torch.randn(*[(8, 100), (3, 17)][size], 128)}
    ),
}
PUBLISHED = {
    "minilm": (
        ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        _tokens("input_ids", "attention_mask", "token_type_ids"),
    ),
    "piper": (
        ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
        _phonemes,
    ),
}
MODELS = [*PUBLISHED, *(f"{a}-{e}" for a in ARCHITECTURES for e in ["script", "dynamo"])]


def inputs_of(name: str, size: int) -> Inputs:
    torch.manual_seed(size)
    if name in PUBLISHED:
        return PUBLISHED[name][1](size)
    return ARCHITECTURES[name.partition("-")[0]].inputs(size)


def torch_model(name: str) -> torch.nn.Module:
    """What was exported. Vectors that start as constants are varied, so that each one matters."""
    torch.manual_seed(0)
    model = ARCHITECTURES[name.partition("-")[0]].build().eval()
    with torch.no_grad():
        for tensor in model.state_dict().values():
            if tensor.squeeze().dim() == 1 and tensor.is_floating_point():
                tensor += 0.05 * torch.randn_like(tensor)
    return model


def _export(name: str, path: Path) -> None:
    example, other = inputs_of(name, 1), inputs_of(name, 0)
    changing = {
        key: [dim for dim in range(value.dim()) if value.shape[dim] != other[key].shape[dim]]
        for key, value in example.items()
    }
    model = torch_model(name)
    options: dict[str, Any]
    if name.endswith("dynamo"):
        shapes = tuple(dict.fromkeys(dims, torch.export.Dim.DYNAMIC) for dims in changing.values())
        options = {"dynamic_shapes": (shapes,) if isinstance(model, Wrapped) else shapes}
    else:
        axes = {key: {dim: f"{key}_{dim}" for dim in dims} for key, dims in changing.items()}
        # Opset 14 has no op for a layer norm, so that the exporter takes it apart.
        options = {"dynamo": False, "dynamic_axes": axes, "opset_version": 14}
    torch.onnx.export(
        model, tuple(example.values()), path, input_names=list(example), verbose=False, **options
    )


def model_file(name: str, build: Path) -> Path:
    """Downloads or exports the model, unless that has been done."""
    if name in PUBLISHED:
        return Path(hf_hub_download(*PUBLISHED[name][0]))
    folder = build / "onnx-models" / f"{name}-{torch.__version__}-{transformers.__version__}"
    if not folder.exists():
        partial = folder.with_name("partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        _export(name, partial / "model.onnx")
        partial.rename(folder)
    return folder / "model.onnx"
