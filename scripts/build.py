"""The optimised build that the commands share."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from scripts.environment import ROOT, has_cuda_toolkit

BUILD = ROOT / "build/release"

_OPTIONS = [
    "-GNinja",
    "-DCMAKE_BUILD_TYPE=Release",
    # Hot loops are generated at run time or live in libraries, so -O3 would only slow the build.
    # GCC would spend a tenth of its time collecting garbage, from a heap of 128 MiB on.
    "-DCMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG --param=ggc-min-heapsize=786432",
    "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache",
    "-DCMAKE_LINKER_TYPE=MOLD",
    "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
    "-DWEFT_WERROR=ON",
]


def jobs() -> int:
    return int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0)))


def configure(folder: Path = BUILD, options: Sequence[str] = ()) -> None:
    """Configures the build folder, afresh if the toolchain or the options have changed."""
    options = [*_OPTIONS, *options]
    recipe = "\n".join([os.environ["CXX"], str(ROOT), f"CUDA: {has_cuda_toolkit()}", *options])
    stamp = folder / "configured-with.txt"
    if stamp.exists() and stamp.read_text() == recipe:
        return
    command = ["cmake", "--fresh", "--log-level=WARNING", f"-S{ROOT}", f"-B{folder}", *options]
    subprocess.run(command, check=True, stdout=sys.stderr)
    stamp.write_text(recipe)


def build(*targets: str, folder: Path = BUILD, options: Sequence[str] = ()) -> None:
    """Builds `targets`, or everything."""
    configure(folder, options)
    subprocess.run(["ninja", f"-j{jobs()}", *targets], cwd=folder, check=True, stdout=sys.stderr)
