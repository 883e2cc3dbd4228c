"""save_onnx, held to ONNX's checker and run by ONNX Runtime."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnxruntime
import torch
from gpt2_part import MODEL as GPT2
from huggingface_hub import hf_hub_download
from resnet50_part import MODEL as RESNET50
from safetensors.torch import load_file

from harness import Row, Run, distance

BOUND = 1e-4
# Of 1 or of the tensor's largest element. Types that are not listed must be equal.
TOLERANCES = {torch.float64: 1e-4, torch.float32: 1e-4, torch.float16: 2**-8}
BFLOAT16_TOLERANCE = 2**-5
# The only reasons for which a sample may be refused.
REFUSALS = {
    "reads a value": "cannot read the values that it computes",
    "random": "of the random ops, only rand and randn",
    "a convolution's weight gradient": "no gradient of a convolution's weight",
    "a custom kernel": "is a custom kernel",
    "fixed sizes": "[Kk]eep th(e|at) dimension fixed|the dimension '.*' cannot change",
}


def runs_of(model: Path) -> Iterator[list[tuple[torch.Tensor, torch.Tensor]]]:
    """For each run that the worker wrote, each of ONNX Runtime's results beside Weft's."""
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    count = 0
    while (path := model.with_suffix(f".{count}.safetensors")).exists():
        tensors = load_file(path)
        inputs = {x.name: tensors[f"x{i}"].numpy() for i, x in enumerate(session.get_inputs())}
        results = session.run(None, inputs)
        yield [(torch.from_numpy(y), tensors[f"y{i}"]) for i, y in enumerate(results)]
        count += 1


def agree(theirs: torch.Tensor, ours: torch.Tensor, name: str, is_random: bool) -> bool:
    if (theirs.dtype, theirs.shape) != (ours.dtype, ours.shape):
        return False
    if is_random or ours.dtype not in TOLERANCES:
        return is_random or torch.equal(theirs, ours)
    tolerance = BFLOAT16_TOLERANCE if "bfloat16" in name else TOLERANCES[ours.dtype]
    largest = max([1.0, *ours[ours.isfinite()].abs().tolist()])
    return bool(torch.allclose(theirs, ours, rtol=0, atol=tolerance * largest, equal_nan=True))


def fault_of(model: Path, name: str, is_random: bool) -> str:
    try:
        pairs = [pair for run in runs_of(model) for pair in run]
    except Exception as error:
        return str(error)
    wrong = [(a, b) for a, b in pairs if not agree(a, b, name, is_random)]
    return "".join(f"{a.flatten()[:8]} and not {b.flatten()[:8]}" for a, b in wrong[:1])


def check_samples(run: Run) -> Iterator[Row]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    refused: dict[str, set[str]] = defaultdict(set)
    for line in run.worker("export_samples", run.folder, run.options.only).splitlines():
        number, op, kind, is_random, name, refusal = line.split("\t")
        fault = refusal or fault_of(run.folder / f"{number}.onnx", name, is_random == "1")
        reasons = [reason for reason, text in REFUSALS.items() if re.search(text, refusal)]
        if reasons:
            refused[reasons[0]].add(op)
            counts[kind]["refused"] += 1
        elif kind == "other types and shapes" and "NOT_IMPLEMENTED" in fault:
            counts[kind]["valid, in a type that the runtime lacks"] += 1
        elif fault:
            print(f"  {name}: {' '.join(fault.split())[:300]}")
            counts[kind]["wrong"] += 1
        else:
            counts[kind]["agree"] += 1
    for reason, ops in refused.items():
        print(f"  refused, {reason}: {', '.join(sorted(ops))}")
    for kind, count in counts.items():
        note = ", ".join(f"{number} {outcome}" for outcome, number in count.most_common())
        yield Row(f"samples, {kind}", count["wrong"], 0, note)


def check_models(run: Run) -> Iterator[Row]:
    checkpoints = [hf_hub_download(name, "model.safetensors") for name in (RESNET50, GPT2)]
    checkpoints.append(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    run.worker("export_models", run.folder, *checkpoints)
    for name in ("resnet50", "gpt2", "lstm", "imported MiniLM"):
        for index, pairs in enumerate(runs_of(run.folder / f"{name}.onnx")):
            shape = list(load_file(run.folder / f"{name}.{index}.safetensors")["x0"].shape)
            error = max(distance(theirs, ours) for theirs, ours in pairs)
            yield Row(f"{name} on {shape}", error, BOUND, "" if index else "the example's sizes")


def check(run: Run) -> Iterator[Row]:
    if re.fullmatch(run.options.only, "models"):
        yield from check_models(run)
    yield from check_samples(run)
