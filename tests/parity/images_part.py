"""Image files that Pillow saves, read by both. An error is the largest difference in a sample."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from harness import Row, Run

ORIENTATION_TAG = 0x0112
DEEP_MODES = ["I;16", "I", "F"]


def picture(mode: str, seed: int = 0) -> Image.Image:
    """Noise, with odd sides so that rows need padding."""
    random = np.random.default_rng(seed)
    if mode in DEEP_MODES:
        dtype = {"I;16": np.uint16, "I": np.int32, "F": np.float32}[mode]
        return Image.fromarray(random.uniform(0, 65535, (37, 53)).astype(dtype))
    image = Image.fromarray(random.integers(0, 256, (37, 53, 4), dtype=np.uint8))
    return image.convert(mode) if mode.endswith("A") else image.convert("RGB").convert(mode)


def cases(extension: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The mode and the options of each file."""
    if extension in ("jpg", "png", "webp", "tif"):
        for orientation in range(1, 9):
            exif = Image.Exif()
            exif[ORIENTATION_TAG] = orientation
            yield "RGB", {"exif": exif}
    modes = {
        "jpg": ["L", "CMYK"],
        "png": ["1", "L", "LA", "P", "RGBA", "I;16"],
        "webp": ["L", "RGB", "RGBA"],
        "tif": ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", *DEEP_MODES],
        "bmp": ["1", "L", "P", "RGB", "RGBA"],
        "ppm": ["L", "RGB", "I;16"],
    }
    for mode in modes[extension]:
        yield mode, {}
        if extension == "webp":
            yield mode, {"lossless": True}
        if extension in ("webp", "tif"):
            yield mode, {"save_all": True, "append_images": [picture(mode, seed=1)]}
        if extension == "tif":
            for compression in ("tiff_lzw", "tiff_adobe_deflate", "packbits"):
                yield mode, {"compression": compression}
    if extension == "tif":
        yield from (("1", {"compression": name}) for name in ("group3", "group4"))
        yield from ((mode, {"compression": "jpeg"}) for mode in ("L", "RGB", "YCbCr"))
        yield "RGB", {"big_tiff": True}


def check(run: Run) -> Iterator[Row]:
    # The two round CMYK differently.
    bounds = {"jpg": 1, "png": 0, "webp": 0, "tif": 1, "bmp": 0, "ppm": 0}
    for extension, bound in bounds.items():
        paths = []
        for number, (mode, options) in enumerate(cases(extension)):
            paths.append(run.folder / f"{number}.{extension}")
            picture(mode).save(paths[-1], **options)
        run.worker("images", *paths)
        worst = 0.0
        for path in paths:
            image = ImageOps.exif_transpose(Image.open(path))
            theirs = np.atleast_3d(image if image.mode in DEEP_MODES else image.convert("RGB"))
            ours = np.load(f"{path}.npy").transpose(1, 2, 0)
            # max() would skip a NaN.
            fits = ours.shape[:2] == theirs.shape[:2] and not np.isnan(ours).any()
            worst = max(worst, float(np.abs(ours - theirs).max()) if fits else float("inf"))
        yield Row(f".{extension}", worst, bound, f"{len(paths)} files")
