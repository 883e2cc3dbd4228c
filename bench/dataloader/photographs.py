"""An image folder like ImageNet's, made of the colour photographs that scikit-image ships."""

from __future__ import annotations

import os
import random
from pathlib import Path

import skimage
from PIL import Image

SOURCES = [
    "astronaut.png",
    "chelsea.png",
    "coffee.png",
    "ihc.png",
    "motorcycle_left.png",
    "motorcycle_right.png",
    "rocket.jpg",
    "hubble_deep_field.jpg",
]
VIEWS = 12
QUALITY = 90


def _view(photo: Image.Image, size: tuple[int, int], dice: random.Random) -> Image.Image:
    """Most of the photograph, at that size."""
    scale = min(photo.width / size[0], photo.height / size[1]) * dice.uniform(0.85, 1)
    width, height = size[0] * scale, size[1] * scale
    left, top = dice.uniform(0, photo.width - width), dice.uniform(0, photo.height - height)
    return photo.resize(size, Image.Resampling.LANCZOS, (left, top, left + width, top + height))


def make_folder(root: Path, files: int) -> float:
    """Writes at least that many JPEG files, most as hard links, and gives their mean size."""
    dice = random.Random(0)
    sizes = []
    for source in SOURCES:
        photo = Image.open(Path(skimage.data_dir) / source).convert("RGB")
        folder = root / Path(source).stem
        folder.mkdir()
        for number in range(max(VIEWS, files // len(SOURCES) + 1)):
            path = folder / f"{number}.jpg"
            if number < VIEWS:
                size = (375, 500) if number % 4 == 3 else (500, 375)
                _view(photo, size, dice).save(path, quality=QUALITY)
                sizes.append(path.stat().st_size)
            else:
                os.link(folder / f"{number % VIEWS}.jpg", path)
    return sum(sizes) / len(sizes)
