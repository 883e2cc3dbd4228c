"""Modules with one state_dict on both sides: results, gradients, statistics and initial weights."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn, rand, randint, randn

from harness import Row, Run, distance

State = dict[str, torch.Tensor]


@dataclass
class Case:
    """modules_worker.cpp has its twin, under the same name."""

    module: nn.Module
    inputs: list[torch.Tensor]
    call: Callable[..., Any] = lambda m, *x: m(*x)


def small_layers() -> dict[str, Case]:
    x, volume, labels = randn(3, 4, 5), randn(2, 4, 2, 3, 5), randint(4, (3, 5))
    pair, chances = [x, randn(3, 4, 5)], rand(3, 4, 5)
    smooth = [nn.GELU(), nn.SiLU(), nn.Mish(), nn.ELU(0.5), nn.CELU(2), nn.SELU(), nn.Softsign()]
    smooth += [nn.GELU("tanh"), nn.Softplus(2), nn.Tanh(), nn.LogSigmoid(), nn.Sigmoid()]
    piecewise = [nn.LeakyReLU(), nn.PReLU(4, 2), nn.Hardswish(), nn.Hardtanh(-0.2, 2), nn.PReLU()]
    piecewise += [nn.ReLU6(), nn.Hardsigmoid(), nn.ReLU()]
    shapes = [nn.Flatten(), nn.GLU(), nn.Identity(), nn.Unflatten(1, (2, -1)), nn.Softmax(1)]
    tracked = nn.InstanceNorm2d(4, affine=True, track_running_stats=True)
    smoothed = nn.CrossEntropyLoss(torch.ones(4), label_smoothing=0.1)
    return {
        "smooth": Case(nn.Sequential(*smooth), [x]),
        "piecewise": Case(nn.Sequential(*piecewise), [x * 3]),
        "shapes": Case(nn.Sequential(*shapes, nn.LogSoftmax(-1)), [x]),
        "Linear": Case(nn.Linear(64, 48), [randn(3, 64)]),
        "Embedding": Case(nn.Embedding(50, 40, padding_idx=-2), [randint(46, 50, (3, 5))]),
        "BatchNorm3d": Case(nn.BatchNorm3d(4, bias=False), [volume]),
        "BatchNorm1d-cumulative": Case(nn.BatchNorm1d(4, momentum=None), [x]),
        "InstanceNorm1d": Case(nn.InstanceNorm1d(4), [x[0]]),
        "InstanceNorm2d-tracked": Case(tracked, [randn(2, 4, 3, 5)]),
        "InstanceNorm3d": Case(nn.InstanceNorm3d(4, affine=True), [volume]),
        "GroupNorm": Case(nn.GroupNorm(2, 4), [volume]),
        "LayerNorm": Case(nn.LayerNorm([4, 5]), [x]),
        "RMSNorm": Case(nn.RMSNorm(5), [x]),
        "CosineSimilarity": Case(nn.CosineSimilarity(), pair),
        "MSELoss": Case(nn.MSELoss(), pair),
        "L1Loss": Case(nn.L1Loss(reduction="sum"), [t / 16 for t in pair]),
        "SmoothL1Loss": Case(nn.SmoothL1Loss(), pair),
        "HuberLoss": Case(nn.HuberLoss(delta=0.5), pair),
        "KLDivLoss": Case(nn.KLDivLoss(reduction="batchmean"), [x, chances]),
        "BCELoss": Case(nn.BCELoss(torch.ones(5)), [rand(3, 4, 5), chances]),
        "BCEWithLogitsLoss": Case(nn.BCEWithLogitsLoss(pos_weight=torch.ones(5)), [x, chances]),
        "NLLLoss": Case(nn.NLLLoss(ignore_index=1), [x, labels]),
        "CrossEntropyLoss": Case(smoothed, [x, labels]),
    }


def attention_layers() -> dict[str, Case]:
    padding = torch.arange(5) >= torch.tensor([[5], [3]])
    future = torch.ones(5, 5, dtype=torch.bool).triu(1)
    causal = nn.Transformer.generate_square_subsequent_mask
    return {
        "attention-self": Case(
            nn.MultiheadAttention(32, 4),
            [randn(5, 2, 32), padding, future],
            lambda m, x, padded, mask: m(x, x, x, padded, attn_mask=mask),
        ),
        "attention-cross": Case(
            nn.MultiheadAttention(32, 2, 0, True, True, True, kdim=24, vdim=40, batch_first=True),
            [randn(2, 3, 32), randn(2, 5, 24), randn(2, 5, 40), randn(4, 3, 5)],
            lambda m, q, k, v, mask: m(q, k, v, attn_mask=mask, average_attn_weights=False),
        ),
        "attention-unbatched": Case(
            nn.MultiheadAttention(32, 2, bias=False),
            [randn(3, 32), randn(5, 32), padding[1]],
            lambda m, x, source, padded: m(x, source, source, padded),
        ),
        "TransformerEncoderLayer": Case(
            nn.TransformerEncoderLayer(32, 4, 48, 0, "gelu", batch_first=True, norm_first=True),
            [randn(2, 5, 32)],
            lambda m, x: m(x, causal(5), is_causal=True),
        ),
        "Transformer": Case(
            nn.Transformer(32, 2, 2, 1, 48, 0),
            [randn(5, 2, 32), randn(3, 2, 32), padding],
            lambda m, src, tgt, padded: m(
                src, tgt, None, causal(3), None, padded, memory_key_padding_mask=padded
            ),
        ),
    }


def packed(layer: nn.Module, x: torch.Tensor, lengths: torch.Tensor) -> tuple[Any, Any]:
    output, state = layer(nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False))
    return nn.utils.rnn.pad_packed_sequence(output, total_length=len(x))[0], state


def with_both_states(output: torch.Tensor, state: tuple[torch.Tensor, ...]) -> tuple[Any, Any]:
    return output, torch.cat(state, -1)


def recurrent_layers() -> dict[str, Case]:
    x, lengths = randn(7, 3, 20), torch.tensor([4, 7, 1])
    return {
        "RNNCell": Case(nn.RNNCell(20, 24, nonlinearity="relu"), [x[0], randn(3, 24)]),
        "GRUCell": Case(nn.GRUCell(20, 24, bias=False), [x[0, 0]]),
        "LSTMCell": Case(
            nn.LSTMCell(20, 24), [x[0], randn(3, 24)], lambda m, x, h: m(x, (h, h * 2))
        ),
        "RNN": Case(nn.RNN(20, 24, 2, batch_first=True), [x, randn(2, 7, 24)]),
        "GRU": Case(nn.GRU(20, 24, bidirectional=True), [x[:, 0], randn(2, 24)]),
        "GRU-lengths": Case(nn.GRU(20, 32, 2), [x, lengths], packed),
        "LSTM": Case(nn.LSTM(20, 64, 2), [x], lambda m, x: with_both_states(*m(x))),
        "LSTM-lengths": Case(
            nn.LSTM(20, 24, 2, bidirectional=True, proj_size=10),
            [x, lengths],
            lambda m, x, lengths: with_both_states(*packed(m, x, lengths)),
        ),
    }


def run_peer(case: Case) -> State:
    """What Cases::run_erased does."""
    module = case.module
    first, *rest = case.inputs
    first = first.clone().requires_grad_(first.is_floating_point())

    def outputs(mode: str, x: torch.Tensor) -> State:
        result = case.call(module, x, *rest)
        tensors = result if isinstance(result, tuple) else (result,)
        return {f"{mode}.{i}": tensor for i, tensor in enumerate(tensors)}

    for scale in (0.5, 1):
        result = outputs("train", first * scale if first.requires_grad else first)
        torch.stack([tensor.sin().sum() for tensor in result.values()]).sum().backward()
    if first.requires_grad:
        result["grad.input"] = first.grad
    result |= {f"grad.{name}": p.grad for name, p in module.named_parameters()}
    module.eval()
    result |= outputs("eval", first)
    return result | {f"state.{name}": tensor for name, tensor in module.state_dict().items()}


def start_apart(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    """For draws, how far their root mean squares differ, in standard errors."""
    if (theirs == theirs.flatten()[0]).all():
        return 0 if torch.equal(ours, theirs) else float("inf")
    return float((ours.norm() / theirs.norm()).log().abs() * theirs.numel() ** 0.5)


def check(run: Run) -> Iterator[Row]:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    cases = small_layers() | attention_layers() | recurrent_layers()
    initial = {}
    for name, case in cases.items():
        state = case.module.state_dict()
        initial[name] = {key: tensor.clone() for key, tensor in state.items()}
        # Away from ones and zeros, which would hide a weight that is not applied.
        for tensor in state.values():
            if tensor.is_floating_point():
                tensor += (rand(tensor.shape) - 0.5) / 5
        save_file(state, run.folder / f"{name}.state")
        inputs = {
            str(i): x.clone(memory_format=torch.contiguous_format)
            for i, x in enumerate(case.inputs)
        }
        save_file(inputs, run.folder / f"{name}.inputs")
    run.worker("modules", run.device, run.folder)

    starts = {}
    for name, case in cases.items():
        ours = load_file(run.folder / f"{name}.result")
        errors = {key: distance(ours[key], tensor) for key, tensor in run_peer(case).items()}
        worst = max(errors, key=lambda key: errors[key])
        yield Row(f"{name}, worst of {len(errors)}", errors[worst], 1e-5, worst)
        for key, tensor in initial[name].items():
            starts[f"{name}: {key}"] = start_apart(ours[f"initial.{key}"], tensor)
    worst = max(starts, key=lambda key: starts[key])
    yield Row(f"{len(starts)} initial tensors, in standard errors", starts[worst], 4.5, worst)
