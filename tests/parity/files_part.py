"""Files, to and from NumPy, PyTorch and safetensors. An error counts the files that differ."""

from __future__ import annotations

import argparse
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

from harness import Row, Run

Array: TypeAlias = np.typing.NDArray[Any]

CODES = ["b1", "u1", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]
SHAPES = [(), (0,), (7,), (2, 0, 3), (3, 5), (2, 3, 1, 4)]
METADATA = {"format": "pt", "nöte": 'a "quoted"\nline'}
UNSUPPORTED: dict[str, Array] = {
    "pickled": np.array([{}, []], dtype=object),
    "structured": np.zeros(2, dtype=[("a", "f4")]),
    "<c8": np.zeros(2, dtype="c8"),
    "<u2": np.zeros(2, dtype="u2"),
    "<U1": np.array(["a"]),
}


def draw(random: np.random.Generator, code: str, shape: tuple[int, ...]) -> Array:
    """Any bits that the type can hold, NaNs too."""
    count = int(np.prod(shape)) * np.dtype(code).itemsize
    raw = random.integers(2 if code == "b1" else 256, size=count, dtype=np.uint8)
    return raw.view(code).reshape(shape)


def same(ours: Array, theirs: Array) -> bool:
    return (ours.dtype, ours.shape, ours.tobytes()) == (
        theirs.dtype,
        theirs.shape,
        theirs.tobytes(),
    )


def bits(tensor: torch.Tensor) -> tuple[object, ...]:
    return tensor.dtype, tensor.shape, tensor.reshape(-1).view(torch.uint8).tolist()


def flattened(value: object, name: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield name, value.detach().clone(memory_format=torch.contiguous_format)
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flattened(item, f"{name}.{key}" if name else str(key))


def training_checkpoint(tensors: dict[str, torch.Tensor]) -> dict[str, object]:
    """What a training script saves, with views of every kind."""
    net = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 2), torch.nn.BatchNorm2d(4))
    optimizer = torch.optim.Adam(net.parameters())
    net(torch.randn(2, 3, 4, 4)).sum().backward()
    optimizer.step()
    base = torch.randn(40, 50, 6)
    tagged = torch.randn(3)
    tagged.__dict__["note"] = "an attribute"
    views = [base, base, base[30:], base.permute(2, 0, 1), base[::3, 5, 1::2], base[39, 49, 5]]
    views += [base[0, 0].expand(4, 6), base.diagonal(), base[0].unfold(0, 3, 1), tagged]
    return {
        "model": net.state_dict(),
        "parameters": dict(net.named_parameters()),
        "optimizer": optimizer.state_dict(),
        "views": views,
        "dtypes": tensors,
        "args": argparse.Namespace(lr=0.1),
        "others": [np.float64(0.5), np.arange(3), {1, 2}, b"bytes", 2**80, -5, None, "ünï"],
    }


def check_weights(run: Run, tensors: dict[str, torch.Tensor]) -> Iterator[Row]:
    folder = run.folder / "weights"
    (folder / "shards").mkdir(parents=True)
    # For each file: what must load, and what the errors must name.
    cases: dict[str, tuple[object, list[str]]] = {}
    checkpoint = training_checkpoint(tensors)
    for protocol, zipped in itertools.product((2, 3, 4, 5), (True, False)):
        name = f"{protocol}-{zipped}.pt"
        torch.save(
            checkpoint,
            folder / name,
            pickle_protocol=protocol,
            _use_new_zipfile_serialization=zipped,
        )
        cases[name] = checkpoint, []

    arrays = {key: value.numpy() for key, value in tensors.items() if key != "bfloat16"}
    arrays["fortran"] = np.asfortranarray(np.arange(6000.0).reshape(20, 300))
    others = {f"other{i}": array for i, array in enumerate(UNSUPPORTED.values())}
    for save in (np.savez, np.savez_compressed):
        save(folder / f"{save.__name__}.npz", allow_pickle=True, **arrays, **others)
        expected = {key: torch.from_numpy(array) for key, array in arrays.items()}
        cases[f"{save.__name__}.npz"] = expected, [*UNSUPPORTED]

    plain = {"plain": torch.randn(3)}
    foreign = {"a": torch.zeros(2, dtype=torch.float8_e4m3fn), "b": torch.zeros(2).cfloat()}
    torch.save(foreign | plain, folder / "foreign.pt")
    safetensors.torch.save_file(foreign | plain, folder / "foreign.safetensors")
    torch.save(torch.nn.Linear(2, 2), folder / "module.pt")
    cases["foreign.pt"] = plain, ["float8_e4m3fn", "complex64"]
    cases["foreign.safetensors"] = plain, ["F8_E4M3", "C64"]
    cases["module.pt"] = {}, ["linear.Linear", "state_dict()"]

    shards = {"1.bin": tensors, "2.bin": plain}
    for name, shard in shards.items():
        torch.save(shard, folder / "shards" / name)
    index = {"weight_map": {key: name for name, shard in shards.items() for key in shard}}
    (folder / "shards/pytorch_model.bin.index.json").write_text(json.dumps(index))
    cases["shards"] = tensors | plain, []

    run.worker("weights", run.device, *(folder / name for name in cases))

    for name, (saved, causes) in cases.items():
        path = Path(f"{folder / name}.ours")
        ours = safetensors.torch.load_file(path) if path.exists() else {}
        theirs = {key: bits(value) for key, value in flattened(saved)}
        errors = path.with_suffix(".error").read_text()
        equal = {key: bits(value) for key, value in ours.items()} == theirs
        named = all(cause in errors for cause in causes) and bool(errors) == bool(causes)
        note = f"{len(theirs)} tensors" if named else errors
        yield Row(f"load_weights: {name}", not (equal and named), 0, note)


def check(run: Run) -> Iterator[Row]:
    random = np.random.default_rng(0)
    arrays: list[Array] = []
    for code, shape, endian, order, major in itertools.product(
        CODES, SHAPES, "<>", "CF", (1, 2, 3)
    ):
        array = draw(random, code, shape)
        stored = (array.byteswap() if endian == ">" else array).view(endian + code)
        with (run.folder / f"{len(arrays)}.npy").open("wb") as file:
            written = np.asfortranarray(stored) if order == "F" and shape else stored
            np.lib.format.write_array(file, written, (major, 0))
        arrays.append(array)
    for index, array in enumerate(UNSUPPORTED.values()):
        np.save(run.folder / f"unsupported{index}.npy", array)
    tensors = {
        f"{code} {shape}": torch.from_numpy(draw(random, code, shape))
        for code, shape in itertools.product(CODES, SHAPES)
    }
    tensors["bfloat16"] = torch.from_numpy(draw(random, "i2", (3, 5))).view(torch.bfloat16)
    safetensors.torch.save_file(tensors, run.folder / "theirs.safetensors", METADATA)

    run.worker("files", run.device, run.folder)

    wrong = sum(
        not same(safetensors.numpy.load_file(run.folder / f"{i}.ours.safetensors")["array"], array)
        for i, array in enumerate(arrays)
    )
    yield Row("Weft reads NumPy's", wrong, 0, f"{len(arrays)} files")
    wrong = sum(not same(np.load(run.folder / f"{i}.ours.npy"), x) for i, x in enumerate(arrays))
    yield Row("NumPy reads Weft's", wrong, 0, f"{len(arrays)} files")
    wrong = 0
    for index, cause in enumerate(UNSUPPORTED):
        error = run.folder / f"unsupported{index}.error"
        wrong += not (error.exists() and cause in error.read_text())
    yield Row("other dtypes are refused by name", wrong, 0, f"{len(UNSUPPORTED)} files")

    for name in ("ours", "checkpoint"):
        path = run.folder / f"{name}.safetensors"
        ours = safetensors.torch.load_file(path)
        with safetensors.safe_open(path, "pt") as opened:
            kept = METADATA.items() <= opened.metadata().items()
        equal = kept and all(bits(ours[key]) == bits(value) for key, value in tensors.items())
        yield Row(f"safetensors, there and back: {name}", not equal, 0, f"{len(tensors)} tensors")

    yield from check_weights(run, tensors)
