"""What TensorBoard loads from Weft's event files, against what it loads from PyTorch's."""

from __future__ import annotations

import io
import logging
import math
from collections.abc import Iterator
from pathlib import Path

import torch
from PIL import Image
from safetensors.torch import save_file
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.context import RequestContext
from torch.utils.tensorboard import SummaryWriter

from harness import Row, Run

Tensors = dict[str, torch.Tensor]
# By tag: each step, with a scalar's text or an image's size and RGBA bytes.
Series = dict[str, list[tuple[int, object]]]

SHAPES = {
    "HW": [[1, 1], [37, 53]],
    "WH": [[5, 9]],
    "CHW": [[1, 6, 7], [3, 224, 200], [4, 6, 7]],
    "HWC": [[6, 7, 1], [6, 7, 3], [6, 7, 4]],
    "NCHW": [[1, 3, 6, 7], [5, 1, 6, 7], [8, 3, 6, 7], [19, 3, 6, 7]],
    "NHWC": [[9, 6, 7, 3]],
}
ALL = 10_000


def scalars() -> Tensors:
    curve = torch.randn(300, dtype=torch.float64) * torch.logspace(-30, 30, 300)
    return {
        "scalar/float64": curve,
        "scalar/float32": curve.float(),
        "scalar/float16": torch.randn(20).half(),
        "scalar/int64": torch.tensor([0, -1, 2**40 + 1]),
        "scalar/not finite": torch.tensor([math.nan, math.inf, -math.inf, 0]),
        "scalar/Grüße, 損失 <b>": torch.ones(1),
    }


def images() -> Tensors:
    made = {}
    for letters, shapes in SHAPES.items():
        for shape in shapes:
            reals = torch.rand(shape, dtype=torch.float64) * 1.2 - 0.1
            whole = torch.randint(256, shape, dtype=torch.uint8)
            for x in (reals, reals.float(), reals.half(), reals > 0.5, whole):
                made[f"{letters}/{shape} {x.dtype}"] = x
    return made


def log_with_weft(run: Run, tensors: Tensors, folder: Path, first_step: int = 0) -> None:
    save_file(tensors, run.folder / "logged.safetensors")
    run.worker("tensorboard", run.device, run.folder / "logged.safetensors", folder, first_step)


def log_with_torch(tensors: Tensors, folder: Path) -> None:
    with SummaryWriter(folder) as writer:
        for tag, x in tensors.items():
            kind = tag.partition("/")[0]
            if kind != "scalar":
                writer.add_image(tag, x, 0, dataformats=kind)
                continue
            for step, value in enumerate(x):
                writer.add_scalar(tag, value, step)


class Board:
    """One run, through the provider that TensorBoard's dashboards read."""

    def __init__(self, folder: Path) -> None:
        self.files = EventMultiplexer(tensor_size_guidance={"scalars": ALL, "images": ALL})
        self.files.AddRun(str(folder), "run")
        self.provider = MultiplexerDataProvider(self.files, str(folder))

    def load(self) -> Series:
        """Reads what the files have gained since the last call, as a running TensorBoard does."""
        self.files.Reload()
        context = RequestContext()
        query = {"experiment_id": "", "downsample": ALL}
        series: Series = {}
        curves = self.provider.read_scalars(context, plugin_name="scalars", **query)
        for tag, points in curves.get("run", {}).items():
            series[tag] = [(point.step, repr(point.value)) for point in points]
        blobs = self.provider.read_blob_sequences(context, plugin_name="images", **query)
        for tag, points in blobs.get("run", {}).items():
            series[tag] = []
            for point in points:
                width, height, png = (
                    self.provider.read_blob(context, blob_key=blob.blob_key)
                    for blob in point.values
                )
                pixels = Image.open(io.BytesIO(png)).convert("RGBA").tobytes()
                series[tag].append((point.step, (width, height, pixels)))
        return series


def compare(what: str, ours: Series, theirs: Series, tensors: Tensors) -> Row:
    """The error is the number of tags that differ, or that either side lacks."""
    wrong = [tag for tag in tensors if not theirs.get(tag) or ours.get(tag) != theirs[tag]]
    wrong += ours.keys() - tensors.keys()
    return Row(f"{what} (tags: {len(tensors)})", len(wrong), 0, ", ".join(wrong[:3]))


def check(run: Run) -> Iterator[Row]:
    logging.getLogger("tensorboard").setLevel(logging.ERROR)  # It warns of each purge.
    torch.manual_seed(0)
    for what, tensors in (("scalars", scalars()), ("images", images())):
        ours, theirs = run.folder / f"our {what}", run.folder / f"their {what}"
        log_with_weft(run, tensors, ours)
        log_with_torch(tensors, theirs)
        yield compare(what, Board(ours).load(), Board(theirs).load(), tensors)

    # A run logs 10 steps, and resumes from step 4 for 3 more, while TensorBoard watches.
    first, second = torch.randn(10), torch.randn(3)
    kept = {"scalar/loss": torch.cat([first[:4], second])}
    log_with_torch(kept, run.folder / "unbroken")
    unbroken = Board(run.folder / "unbroken").load()
    log_with_weft(run, {"scalar/loss": first}, run.folder / "resumed")
    watching = Board(run.folder / "resumed")
    watching.load()
    log_with_weft(run, {"scalar/loss": second}, run.folder / "resumed", first_step=4)
    yield compare("a resumed run, watched", watching.load(), unbroken, kept)
    yield compare("a resumed run, afterwards", Board(run.folder / "resumed").load(), unbroken, kept)
