"""Imported ONNX models: ONNX's node cases, and whole models beside ONNX Runtime and PyTorch."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnxruntime
import torch
from onnx_nodes import check_nodes
from safetensors.torch import load_file, save_file

from harness import Row, Run, distance

sys.path.append(str(Path(__file__).resolve().parents[2] / "bench"))
from onnx_models import zoo

BOUND = 1e-4
WITH_GRADIENTS = ["convnext-script", "bert-dynamo", "gpt2-script"]


def write_inputs(path: Path, inputs: zoo.Inputs) -> Path:
    save_file({str(i): value for i, value in enumerate(inputs.values())}, path)
    return path


def check_outputs(run: Run, name: str, model: Path) -> Iterator[Row]:
    sizes = [zoo.inputs_of(name, size) for size in (0, 1)]
    files = [write_inputs(run.folder / f"size-{i}", inputs) for i, inputs in enumerate(sizes)]
    breaks = run.worker("onnx_model", run.device, model, *files).split()
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for inputs, file, count in zip(sizes, files, breaks):
        expected = session.run(None, {key: value.numpy() for key, value in inputs.items()})
        found = load_file(f"{file}.outputs")
        error = max(distance(found[str(i)], torch.from_numpy(e)) for i, e in enumerate(expected))
        shape = list(next(iter(inputs.values())).shape)
        yield Row(f"{name} {shape}", error, BOUND, f"breaks: {count}")


def check_gradients(run: Run, name: str, model: Path) -> Row:
    """Exporters rename, transpose and untie parameters, so those are told by their values."""
    inputs = zoo.inputs_of(name, 1)
    file = write_inputs(run.folder / "example", inputs)
    run.worker("onnx_gradients", run.device, model, file)
    gradients = load_file(f"{file}.gradients")
    stored = {
        data.name: torch.from_numpy(onnx.numpy_helper.to_array(data).copy())
        for data in onnx.load(model).graph.initializer
        if data.name in gradients
    }
    peer = zoo.torch_model(name)
    output = peer(*inputs.values())
    (output[0] if isinstance(output, tuple) else output).sin().sum().backward()

    ours, theirs = [], []
    for parameter in peer.parameters():
        if parameter.grad is None:
            continue
        total = torch.zeros_like(parameter)
        for key, value in stored.items():
            if torch.equal(value, parameter):
                total += gradients[key]
            elif value.dim() == 2 and torch.equal(value.T, parameter):
                total += gradients[key].T
        ours.append(total.flatten())
        theirs.append(parameter.grad.flatten())
    error = distance(torch.cat(ours), torch.cat(theirs))
    return Row(f"{name} gradients", error, BOUND, f"of {len(ours)} parameters, beside PyTorch")


def check(run: Run) -> Iterator[Row]:
    yield from check_nodes(run)
    for name in zoo.MODELS:
        if not re.search(run.options.only, name):
            continue
        model = zoo.model_file(name, run.build)
        yield from check_outputs(run, name, model)
        if name in WITH_GRADIENTS:
            yield check_gradients(run, name, model)
