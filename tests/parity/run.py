"""Compares Weft with PyTorch, live.

PyTorch, the oracle, runs on the CPU. Errors are relative L2 distances unless a row says otherwise.
"""

from __future__ import annotations

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from harness import Run

PARTS = sorted(path.stem.removesuffix("_part") for path in Path(__file__).parent.glob("*_part.py"))


def passes(name: str, options: argparse.Namespace) -> bool:
    part = importlib.import_module(f"{name}_part")
    title = (part.__doc__ or "").partition("\n")[0]
    print(f"\n{name}: {title}\n{'':48}{'error':>9}{'bound':>9}", flush=True)
    passed = True
    with tempfile.TemporaryDirectory(prefix="weft-parity-") as folder:
        try:
            for row in part.check(Run(options, Path(folder))):
                print(row, flush=True)
                passed &= row.passed
        except subprocess.CalledProcessError as error:
            print(f"FAILED: {Path(error.cmd[0]).name} ended with status {error.returncode}")
            return False
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev parity", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    add("--device", default="cpu", help="where Weft runs: cpu, cuda or cuda:N")
    add("--only", default=".*", metavar="REGEX", help="ops, onnx, onnx_export: the cases")
    add("--compiled", action="store_true", help="ops, onnx: compile, rather than interpret")
    add("--weights", help="resnet50: a copy of the checkpoint, so that none is downloaded")
    add("--build-dir", type=Path, required=True, help="./dev sets it")
    options = parser.parse_args()
    for name in options.parts:
        if name not in PARTS:
            parser.error(f"there is no part {name!r}: choose from {', '.join(PARTS)}")

    # Nothing is taken from the user's disk cache, or left in it.
    os.environ["WEFT_CACHE"] = "0"
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    print(f"Weft on {options.device}, PyTorch {torch.__version__} on cpu")
    failed = [name for name in options.parts or PARTS if not passes(name, options)]
    print(f"\nFAILED: {', '.join(failed)}" if failed else "\nAll within bounds.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
