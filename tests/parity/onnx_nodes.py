"""ONNX's own cases for single nodes, which come from its Python package."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import torch
from onnx.backend.test.loader import load_model_tests
from safetensors.torch import load_file, save_file

from harness import Row, Run

_MOST_FAILED = 0.05
_TYPES = ["BOOL", "UINT8", "INT8", "INT16", "INT32", "INT64"]
_TYPES += ["FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE"]


def _as_tensor(value: Any) -> torch.Tensor:
    is_proto = isinstance(value, onnx.TensorProto)
    array = np.array(onnx.numpy_helper.to_array(value) if is_proto else value, order="C")
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _is_random(case: Any) -> bool:
    ops = {node.op_type for node in case.model.graph.node}
    inputs = case.data_sets[0][0]
    drops = "Dropout" in ops and len(inputs) == 3 and bool(inputs[1]) and bool(inputs[2])
    return drops or any(re.match("Random|Bernoulli|Multinomial", op) for op in ops)


def _is_eligible(case: Any) -> bool:
    graph = case.model.graph
    types = [value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]]
    return (
        all(node.domain in ("", "ai.onnx") for node in graph.node)
        and all(onnx.TensorProto.DataType.Name(number) in _TYPES for number in types)
        and not _is_random(case)
    )


def _fault(case: Any, path: Path, roundings: int) -> str | None:
    """With no further `roundings` of the largest element, the tolerances are ONNX's own."""
    outputs = load_file(path)
    for i, expected in enumerate(map(_as_tensor, case.data_sets[0][1])):
        found = outputs[str(i)]
        if (found.dtype, found.shape) != (expected.dtype, expected.shape):
            return f"output {i} is {found.dtype}{list(found.shape)}"
        close = found == expected
        if found.is_floating_point() and found.numel():
            rtol = max(case.rtol, 2**-6) if found.dtype == torch.bfloat16 else case.rtol
            largest = expected.nan_to_num(0, 0, 0).abs().max().item()
            atol = case.atol + roundings * torch.finfo(found.dtype).eps * largest
            close = torch.isclose(found.double(), expected.double(), rtol, atol, equal_nan=True)
        if not close.all():
            return f"output {i} has {found[~close][0].item()} for {expected[~close][0].item()}"
    return None


def check_nodes(run: Run) -> Iterator[Row]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        every = load_model_tests(kind="node")
    cases = [c for c in every if _is_eligible(c) and re.search(run.options.only, c.name)]
    if not cases:
        return
    folder = run.folder / "nodes"
    folder.mkdir()
    for case in cases:
        onnx.save(case.model, folder / f"{case.name}.onnx")
        inputs = {str(i): _as_tensor(value) for i, value in enumerate(case.data_sets[0][0])}
        save_file(inputs, folder / f"{case.name}.inputs")
    where = run.device if run.options.compiled or run.device != "cpu" else "interpreter"
    run.worker("onnx_nodes", where, folder)

    failed: dict[str, list[str]] = {}
    wrong = 0
    for case in cases:
        outputs = folder / f"{case.name}.outputs"
        if (error := folder / f"{case.name}.error").exists():
            cause = "refused: " + error.read_text().rpartition(".onnx': ")[2]
        elif fault := _fault(case, outputs, roundings=1):
            wrong += 1
            cause = f"wrong: {fault}"
        elif _fault(case, outputs, roundings=0):
            cause = "beyond its tolerance, by less than one rounding of its largest element"
        else:
            continue
        failed.setdefault(cause, []).append(case.name)
    for cause, names in failed.items():
        print(f"{len(names):4}, such as {names[0]}: {cause}")
    count = sum(map(len, failed.values()))
    note = f"{len(cases) - count} of {len(cases)} pass, from onnx {onnx.__version__}"
    yield Row("node cases: the part that does not pass", count / len(cases), _MOST_FAILED, note)
    yield Row("node cases: how many of those are wrong", wrong, 0)
