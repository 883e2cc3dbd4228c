"""What the parts of `./dev parity` share. A part is a NAME_part.py with a `check(run)`."""

from __future__ import annotations

import argparse
import subprocess
from dataclasses import dataclass
from pathlib import Path

import torch


@dataclass
class Row:
    """A line of the report."""

    what: str
    error: float
    bound: float
    note: str = ""

    @property
    def passed(self) -> bool:
        return self.error <= self.bound

    def __str__(self) -> str:
        verdict = "ok" if self.passed else "FAILED"
        return f"{self.what:48}{self.error:9.1e}{self.bound:9.1e}  {verdict:8}{self.note}".rstrip()


class Run:
    """What a part is given: the command line, the build and a temporary folder."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.device: str = options.device
        self.build: Path = options.build_dir
        self.folder = folder

    def worker(self, name: str, *args: object) -> str:
        """Runs the C++ `WORKER(name)`, and gives what it prints."""
        command = [self.build / "tests/parity/parity_worker", name, *args]
        return subprocess.check_output([*map(str, command)], text=True)


def distance(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    """Relative L2."""
    if ours.shape != theirs.shape:
        return float("inf")
    apart = (ours.double() - theirs.double()).norm()
    return 0.0 if apart == 0 else (apart / theirs.double().norm()).nan_to_num(float("inf")).item()
