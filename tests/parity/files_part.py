"""Files, to and from NumPy and Python's safetensors. An error counts the files that differ."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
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
