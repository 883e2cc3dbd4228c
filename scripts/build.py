"""The optimised build that the commands share."""

from __future__ import annotations

import fcntl
import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from scripts.environment import ROOT, has_cuda_toolkit

BUILD = ROOT / "build/release"
# Has the command for each unity group, and for each source alone. clangd looks here unasked.
DATABASE = ROOT / "build/compile_commands.json"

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


def sources_of(unit: Path) -> list[Path]:
    """The sources that compiling `unit` compiles: those of a unity group, or else itself."""
    if unit.parent.name != "Unity":
        return [unit]
    return [ROOT / name for name in re.findall(r'^#include "(.*)"', unit.read_text(), re.MULTILINE)]


def _write_database() -> None:
    entries = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        unit = entry["file"]
        for file in (unit, *map(str, sources_of(Path(unit)))):
            entries[file] = {**entry, "file": file, "command": entry["command"].replace(unit, file)}
    # A reader never sees half of it.
    draft = DATABASE.with_suffix(".draft")
    draft.write_text(json.dumps(list(entries.values()), indent=1))
    draft.replace(DATABASE)


def build(*targets: str, folder: Path = BUILD, options: Sequence[str] = ()) -> None:
    """Builds `targets`, or everything. Commands that run side by side take turns here."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        configure(folder, options)
        command = ["ninja", f"-j{jobs()}", *targets]
        subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)
        if folder == BUILD:
            _write_database()
