"""what the first ResNet-50 step costs over a steady one, with an empty cache and a warm one"""

from __future__ import annotations

import argparse
import json
import math
import os
import statistics
import subprocess
import tempfile
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from harness import Outcome, Worker, choose_device, positive_int
from launch import announce
from resnet50.suite import FIRST_STEP_LIMITS_S
from steps.agreement import network_bounds
from steps.comparison import disk_cache_settings, side_command, write_problem
from steps.peers import WEFT

PEER = "torch.compile"
GPU_LIMITS_S = {"empty": 5.0, "warm": 0.5}
NVRTC_LIMIT_S = 5.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--batch", type=positive_int, nargs="+", default=[16, 1])
    parser.add_argument("--runs", type=positive_int, default=3, help="of Weft; the median counts")
    parser.add_argument("--steps", type=positive_int, default=4, help="steady ones, in a process")
    parser.add_argument("--no-peer", action="store_true", help=f"leave out {PEER}'s minutes")


@dataclass
class Start:
    """One process."""

    first_s: float
    steady_s: float
    # Processor time in the operating system during the first step: mostly fresh memory.
    system_s: float
    loss: float
    # Programs, kernels and tuning choices that Weft had to make.
    misses: int | None

    @property
    def extra_s(self) -> float:
        return self.first_s - self.steady_s


def _cache_settings(side: str, cache: str) -> dict[str, str]:
    if side == WEFT:
        return disk_cache_settings(Path(cache))
    # Inductor keeps its precompiled headers under the temporary folder.
    return {"TORCHINDUCTOR_CACHE_DIR": cache, "TRITON_CACHE_DIR": cache, "TMPDIR": cache}


class _Run:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.folder = folder
        self.device = choose_device(options.device)
        self.limits_s = FIRST_STEP_LIMITS_S if self.device == "cpu" else GPU_LIMITS_S
        self.outcome = Outcome()

    def _start(self, side: str, cache: str) -> Start:
        command, env = side_command(side if side == WEFT else "compile", self.device, self.options)
        env |= _cache_settings(side, cache)
        with closing(Worker(side, command, env, self.folder)) as worker:

            def ask(command: str) -> list[float]:
                answer = worker.ask(command)
                if worker.failure:
                    raise SystemExit(f"bench: {worker.failure}")
                return answer

            ask("load resnet50 training float32 weights batch")
            system_before = worker.system_seconds()
            first = ask("time 1")[0] / 1e3
            system = worker.system_seconds() - system_before
            steady = statistics.fmean(ask(f"time {self.options.steps}")) / 1e3
            misses = None
            if side == WEFT:
                misses = int(ask("cache_misses")[0])
                ask("save_ir step.weft")
            return Start(first, steady, system, ask("first_step result")[0], misses)

    def _judge(self, seconds: float, limit: float) -> str:
        return f"{self.outcome.mark(seconds <= limit)} limit {limit:g}"

    def _measure_side(self, side: str, batch: int) -> dict[str, list[Start]]:
        starts: dict[str, list[Start]] = {state: [] for state in self.limits_s}
        for _ in range(self.options.runs if side == WEFT else 1):
            with tempfile.TemporaryDirectory(dir=self.folder) as cache:
                for runs in starts.values():
                    runs.append(self._start(side, cache))
        for state, runs in starts.items():
            median = sorted(runs, key=lambda start: start.extra_s)[len(runs) // 2]
            row = f"{batch:5}  {side:15}{state:7}{median.first_s:8.2f}{median.steady_s:9.2f}"
            row += f"{median.extra_s:9.2f}{median.system_s:10.2f}"
            if side == WEFT:
                row += f"{median.misses:8}  {self._judge(median.extra_s, self.limits_s[state])}"
            print(row, flush=True)
        if any(start.misses for start in starts["warm"]):
            self.outcome.errors.append(f"batch {batch}: a warm start compiled or timed something")
        return starts

    def _measure_nvrtc(self, batch: int) -> float | None:
        """Compiles the same step for a GPU, which takes no GPU and no cache."""
        command = [str(self.options.worker_dir.absolute().parent / "bin/weft"), "compile"]
        command += [str(self.folder / "step.weft"), "--target", "sm_90", "--json"]
        env = {**os.environ, "WEFT_NUM_THREADS": str(self.options.threads)}
        row = f"{batch:5}  {'NVRTC, sm_90':39}"
        try:
            runs = range(self.options.runs)
            reports = [json.loads(subprocess.check_output(command, env=env)) for _ in runs]
        except (OSError, subprocess.CalledProcessError):
            print(f"{row}not measured: `weft compile` is missing, or has no NVRTC")
            return None
        seconds = statistics.median(float(report["seconds"]["compile"]) for report in reports)
        print(f"{row}{seconds:9.2f}{'':18}  {self._judge(seconds, NVRTC_LIMIT_S)}", flush=True)
        return seconds

    def measure(self, batch: int) -> dict[str, Any]:
        input_shape = write_problem(self.folder, "resnet50", batch)
        sides = {WEFT: self._measure_side(WEFT, batch)}
        nvrtc = self._measure_nvrtc(batch)
        if not self.options.no_peer:
            sides[PEER] = self._measure_side(PEER, batch)

        losses = [start.loss for side in sides.values() for runs in side.values() for start in runs]
        bound = network_bounds("resnet50", "float32", self.device != "cpu")["loss"]
        if not all(math.isclose(loss, losses[0], rel_tol=bound) for loss in losses):
            self.outcome.errors.append(f"batch {batch}: the first losses differ: {losses}")
        return {
            "input_shape": input_shape,
            "nvrtc_s": nvrtc,
            "sides": {
                name: {state: [asdict(start) for start in runs] for state, runs in side.items()}
                for name, side in sides.items()
            },
        }


def run(options: argparse.Namespace) -> Outcome:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory(prefix="weft-bench-") as folder:
        bench = _Run(options, Path(folder))
        setup = announce(bench.device, options.threads)
        print()
        print(
            f"batch  {'side':15}{'cache':7} first s steady s  extra s  system s  misses", flush=True
        )
        cases = [bench.measure(batch) for batch in options.batch]
    limits = {**bench.limits_s, "nvrtc": NVRTC_LIMIT_S}
    bench.outcome.data = {**setup, "limits_s": limits, "cases": cases}
    return bench.outcome
