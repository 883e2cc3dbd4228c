"""Image transforms, against Pillow, torchvision and timm.

With fixed parameters, an error is the mean difference in grey levels, in the worst case. For random
parameters it is the largest Kolmogorov-Smirnov distance between the two sides' draws.
"""

from __future__ import annotations

import functools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias
from unittest import mock

import numpy as np
import skimage
import torch
from PIL import Image
from timm.data import auto_augment, create_transform, mixup
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as vision

from harness import Row, Run

Array: TypeAlias = np.typing.NDArray[Any]
Draws: TypeAlias = Sequence[Sequence[float]]

GREY_LEVELS = 2
DRAWS = 20_000
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
PHOTOS = ["astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "grass.png"]
# timm's names for the values of data::AugmentOp.
OPS = [
    *("AutoContrast", "Equalize", "Invert", "Rotate", "PosterizeIncreasing", "SolarizeIncreasing"),
    *("SolarizeAdd", "ColorIncreasing", "ContrastIncreasing", "BrightnessIncreasing"),
    *("SharpnessIncreasing", "ShearX", "ShearY", "TranslateXRel", "TranslateYRel"),
]


def recipe(size: int = 224) -> Any:
    return create_transform(
        input_size=size,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="bicubic",
        re_prob=0.25,
        re_mode="pixel",
        re_count=1,
    )


def step_of(transform: Any, kind: str) -> Any:
    return next(step for step in transform.transforms if type(step).__name__ == kind)


def arguments_at(op: Any, strength: float) -> tuple[float, ...]:
    """What timm calls the op with, for that magnitude and sign."""
    if op.level_fn is None:
        return ()
    with mock.patch.object(auto_augment, "_randomly_negate", lambda x: math.copysign(x, strength)):
        return tuple(op.level_fn(abs(strength) * 10, op.hparams))


@dataclass
class Case:
    row: str
    photo: str
    command: str
    expected: Any


def fixed_cases(folder: Path) -> Iterator[Case]:
    def saved(image: Image.Image, name: str, **options: object) -> tuple[str, Image.Image]:
        image.save(folder / name, **options)
        return name, Image.open(folder / name).convert("RGB")

    ops = {op.name: op for op in step_of(recipe(), "RandAugment").ops}
    draw_box = functools.partial(
        step_of(recipe(), "RandomResizedCropAndInterpolation").get_params,
        scale=(0.08, 1),
        ratio=(3 / 4, 4 / 3),
    )
    evaluation = create_transform(224, interpolation="bicubic")
    for number, source in enumerate(PHOTOS):
        original = Image.open(Path(skimage.data_dir) / source).convert("RGB")
        for mode, suffix in [("L", "jpg"), ("CMYK", "jpg"), ("P", "png"), ("RGBA", "png")]:
            name, photo = saved(
                original.convert(mode), f"{number}{mode}.{suffix}", progressive=True
            )
            yield Case("decoding", name, "decode", photo)

        name, photo = saved(original, f"{number}.jpg", quality=90)
        yield Case("decoding", name, "decode", photo)
        yield Case("evaluation recipe", name, "evaluation", evaluation(photo))
        for _ in range(8):
            box = draw_box(photo)
            expected = vision.resized_crop(photo, *box, [224, 224], InterpolationMode.BICUBIC)
            yield Case("resized crop", name, "resized_crop {} {} {} {}".format(*box), expected)
        for filter_ in ("nearest", "bilinear", "bicubic"):
            for side in (37, 256, 600):
                expected = vision.resize(photo, side, InterpolationMode(filter_))
                yield Case(f"resize, {filter_}", name, f"resize {side} {filter_}", expected)
        for size in ([224, 223], [101, 701]):
            command = "center_crop {} {}".format(*size)
            yield Case("centre crop", name, command, vision.center_crop(photo, size))

        name, photo = saved(photo.resize((224, 200)), f"{number}.png")
        yield Case("flip", name, "hflip", vision.hflip(photo))
        expected = vision.normalize(vision.to_tensor(photo), MEAN, STD)
        yield Case("normalise", name, "normalize", expected)
        for index, op in enumerate(ops[title] for title in OPS):
            for strength in (-1, -0.87, 0.3, 0.93):
                expected = op.aug_fn(photo, *arguments_at(op, strength), **op.kwargs)
                yield Case(f"RandAugment, {op.name}", name, f"augment {index} {strength}", expected)


def grey_levels(ours: Array, theirs: Any) -> Array:
    """Each value's difference."""
    if isinstance(theirs, torch.Tensor):
        expected, level = theirs.numpy(), 1 / (255 * np.array(STD).reshape(3, 1, 1))
    else:
        expected, level = np.asarray(theirs).transpose(2, 0, 1), 1
    if ours.shape != expected.shape:
        return np.array([math.inf])
    return np.abs(ours.astype(np.float64) - expected) / level


def check_fixed(run: Run) -> Iterator[Row]:
    cases = list(fixed_cases(run.folder))
    (run.folder / "cases").write_text("".join(f"{c.photo} {c.command}\n" for c in cases))
    run.worker("transforms_fixed", run.folder)
    errors: dict[str, list[tuple[float, float]]] = {}
    for number, case in enumerate(cases):
        apart = grey_levels(np.load(run.folder / f"{number}.npy"), case.expected)
        errors.setdefault(case.row, []).append((apart.mean(), apart.max()))
    for row, found in errors.items():
        means, peaks = zip(*found)
        note = f"{len(found)} images; one value by {max(peaks):.0f}"
        yield Row(row, max(means), GREY_LEVELS, note)


def compare(what: str, ours: Draws, theirs: Draws) -> Row:
    """Equal distributions pass the bound in a column once in 10,000 times."""

    def distance(a: Array, b: Array) -> float:
        points = np.concatenate([a, b])
        below = [np.searchsorted(np.sort(x), points, "right") / len(x) for x in (a, b)]
        return float(np.abs(below[0] - below[1]).max())

    # Rounded, since the worker prints six digits.
    columns = zip(*(np.array(side, dtype=np.float64).round(4).T for side in (ours, theirs)))
    bound = math.sqrt(math.log(2 / 1e-4) / 2 * (1 / len(ours) + 1 / len(theirs)))
    return Row(what, max(distance(a, b) for a, b in columns), bound, f"{len(ours)} draws")


class Erased:
    """Stands for an image, and notes the box that is written to."""

    box = (0, 0, 0, 0)

    def __setitem__(self, index: tuple[slice, slice, slice], _: object) -> None:
        _, rows, columns = index
        self.box = (rows.start, columns.start, rows.stop - rows.start, columns.stop - columns.start)


def erased_box(erasing: Any) -> Sequence[float]:
    image = Erased()
    erasing._erase(image, 0, 224, 224, torch.float32)
    return image.box


def mixed(mixer: Any) -> Sequence[float]:
    share, cuts = mixer._params_per_batch()
    if not cuts:
        return share, 0, 0, 0, 0
    top, bottom, left, right = mixup.rand_bbox((200, 224), share)
    return 1, top, left, bottom - top, right - left


def with_shape(boxes: Draws) -> Draws:
    """The area and the aspect too, which tell how the sides go together."""
    return [[*box, box[-2] * box[-1], box[-1] / max(box[-2], 1)] for box in boxes]


def check_augment(ours: Draws) -> Iterator[Row]:
    augment = step_of(recipe(), "RandAugment")
    ops = {op.name: op for op in augment.ops}

    def note(index: int, calls: list[list[float]], *args: float, **_: object) -> object:
        return [*calls, [index, *args]]

    for index, name in enumerate(OPS):
        ops[name].aug_fn = functools.partial(note, index)
    # Each side's draws as lists of calls: the op's index and its arguments.
    sides = [
        [
            [[i, *arguments_at(ops[OPS[int(i)]], t)] for i, t in zip(draw[::2], draw[1::2])]
            for draw in ours
        ],
        [augment([]) for _ in ours],
    ]

    def choices(calls: Draws) -> Sequence[float]:
        first, second, *_ = [call[0] for call in calls] + [-1, -2]
        return len(calls), first, second, first == second

    yield compare("draws of RandAugment's ops", *([choices(c) for c in side] for side in sides))
    for index, name in enumerate(OPS):
        if ops[name].level_fn is not None:
            drawn = ([c[1:] for calls in side for c in calls if c[0] == index] for side in sides)
            yield compare(f"draws for {name}", *drawn)


def check_draws(run: Run) -> Iterator[Row]:
    def ours(what: str, *args: object, count: int = DRAWS) -> Draws:
        lines = run.worker("transforms_draws", what, count, *args).splitlines()
        return [[float(word) for word in line.split()] for line in lines]

    def theirs(draw: Callable[..., Sequence[float]], *args: object, count: int = DRAWS) -> Draws:
        return [draw(*args) for _ in range(count)]

    crop = step_of(recipe(), "RandomResizedCropAndInterpolation")
    for height, width in [(375, 500), (500, 120)]:
        boxes = theirs(crop.get_params, Image.new("L", (width, height)), crop.scale, crop.ratio)
        what = f"draws of a crop of {width} x {height}"
        yield compare(what, with_shape(ours("crop", height, width)), with_shape(boxes))
    flip, pair = step_of(recipe(), "RandomHorizontalFlip"), Image.frombytes("L", (2, 1), b"\0\1")
    yield compare("draws of a flip", ours("flip", 1, 2), theirs(lambda: [flip(pair).tobytes()[0]]))
    yield from check_augment(ours("augment", 0, 0))
    boxes = theirs(erased_box, step_of(recipe(), "RandomErasing"))
    yield compare("draws of erasing", with_shape(ours("erasing", 224, 224)), with_shape(boxes))
    mixes = theirs(mixed, mixup.Mixup(mixup_alpha=0.8, cutmix_alpha=1))
    yield compare("draws of mixup, cutmix", with_shape(ours("mixup", 200, 224)), with_shape(mixes))

    path, whole = run.folder / "small.jpg", recipe(32)
    Image.open(Path(skimage.data_dir) / "coffee.png").resize((96, 64)).save(path)
    photo = Image.open(path).convert("RGB")

    def moments() -> Sequence[float]:
        image = whole(photo)
        return image.mean().item(), image.square().mean().item()

    drawn = ours("recipe", 32, 32, path, count=5000), theirs(moments, count=5000)
    yield compare("the whole recipe: an image's moments", *drawn)


def check(run: Run) -> Iterator[Row]:
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    yield from check_fixed(run)
    yield from check_draws(run)
