"""one ResNet-50 training step: forward, cross-entropy, backward, SGD with momentum"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from harness import (
    Outcome,
    Timing,
    Worker,
    ask_together,
    choose_device,
    device_name,
    find_tcmalloc,
    positive_int,
    take_turns,
)
from resnet50 import problem, report
from resnet50.peers import PEERS
from resnet50.report import WEFT

# More than a worker of batch 16 takes, with its CUDA context and cuDNN's trial workspaces.
_GPU_BYTES_PER_WORKER = 3 << 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--batch", type=positive_int, nargs="+", default=[16, 8, 4, 2, 1])
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=[*PEERS, "all"],
        metavar="PEER",
        help=f"'all', or some of {', '.join(PEERS)} (default: those that need no compiling)",
    )
    parser.add_argument("--turns", type=positive_int, help="default: 5, or 10 on a GPU")
    parser.add_argument("--steps", type=positive_int, help="in a turn; default: 4, or 20 on a GPU")
    parser.add_argument("--warm-ups", type=positive_int, default=5)


def _choose_peers(asked: list[str] | None, on_gpu: bool) -> list[str]:
    usable = [name for name, peer in PEERS.items() if on_gpu or not peer.captured]
    if asked is None:
        return [name for name in usable if not PEERS[name].compiled]
    if unusable := set(asked) - {*usable, "all"}:
        raise SystemExit(f"bench: {', '.join(sorted(unusable))} needs a GPU")
    return [name for name in usable if name in asked or "all" in asked]


def input_shape(batch: int) -> list[int]:
    return [batch, 3, 224, 224]


def side_command(
    side: str, device: str, options: argparse.Namespace
) -> tuple[list[str], dict[str, str]]:
    """What starts a side's worker, and what that adds to the environment."""
    settings = [device, str(options.threads)]
    if side == WEFT:
        return [str(options.worker_dir.absolute() / "bench_resnet50"), *settings], {}
    paths = [str(Path(__file__).resolve().parents[1]), os.environ.get("PYTHONPATH")]
    env = {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    if PEERS[side].tuned and device == "cpu":
        env["LD_PRELOAD"] = find_tcmalloc()
    return [sys.executable, "-m", "resnet50.torch_worker", side, *settings], env


class _Run:
    def __init__(self, options: argparse.Namespace, cleanup: ExitStack) -> None:
        self.options = options
        self.cleanup = cleanup
        self.device = choose_device(options.device)
        self.on_gpu = self.device != "cpu"
        self.peers = _choose_peers(options.peers, self.on_gpu)
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="weft-bench-")))
        self.start = problem.write_weights(self.folder / "weights")
        self.cases: dict[int, dict[str, Timing]] = {}
        self.outcome = Outcome()

    def describe(self) -> dict[str, Any]:
        return {
            "device": device_name(self.device),
            "threads": self.options.threads,
            "precision": "float32, TF32 convolutions" if self.on_gpu else "float32",
            "pytorch": torch.__version__,
        }

    def batches_to_start_together(self) -> list[list[int]]:
        """Starting a worker takes longer than timing it on a GPU, so start all that fit."""
        batches: list[int] = list(dict.fromkeys(self.options.batch))
        count = 1
        if self.on_gpu:
            free = torch.cuda.mem_get_info(self.device)[0]
            count = max(1, free // (_GPU_BYTES_PER_WORKER * (len(self.peers) + 1)))
        return [batches[i : i + count] for i in range(0, len(batches), count)]

    def _spawn(self, side: str) -> Worker:
        command, env = side_command(side, self.device, self.options)
        return self.cleanup.enter_context(closing(Worker(side, command, env, self.folder)))

    def start_workers(self, batches: list[int]) -> dict[int, list[Worker]]:
        groups = {batch: [self._spawn(side) for side in [*self.peers, WEFT]] for batch in batches}
        for batch, workers in groups.items():
            problem.write_batch(self.folder / f"batch{batch}", input_shape(batch))
            for worker in workers:
                worker.send(f"load weights batch{batch}")
        everyone = [worker for workers in groups.values() for worker in workers]
        for worker in everyone:
            worker.receive()
        # A first step picks kernels by timing them, so it needs the device to itself. Those of
        # torch.compile may overlap on a GPU: they spend their minute on the host.
        if self.on_gpu:
            ask_together(
                [w for w in everyone if w.name != WEFT and PEERS[w.name].compiled], "time 1"
            )
        return groups

    def _check_first_steps(self, batch: int, workers: list[Worker]) -> dict[str, Any]:
        """Compares each side with the first peer. All are warm, so this checks what is timed."""
        bound = problem.TF32_BOUND if self.on_gpu else problem.FLOAT32_BOUND
        reference = None
        differences = {}
        for worker in workers:
            if answer := worker.ask("first_step result"):
                step = problem.FirstStep.read(answer[0], self.folder / "result", self.start)
                reference = reference or step
                difference = step.difference_from(reference)
                differences[worker.name] = asdict(difference)
                if not difference.within(bound):
                    self.outcome.errors.append(
                        f"batch {batch}: the first step of {worker.name} differs from PyTorch's "
                        f"by {difference}; the bounds are {bound}"
                    )
                elif worker.name == WEFT and step is not reference:
                    print(f"First steps agree: {difference}")
        return differences

    def measure(self, batch: int, workers: list[Worker]) -> dict[str, Any]:
        print()
        warm_ups = {w.name: w.ask(f"time {self.options.warm_ups}") for w in workers}
        differences = self._check_first_steps(batch, workers)
        timings = take_turns(
            workers,
            turns=self.options.turns or (10 if self.on_gpu else 5),
            steps=self.options.steps or (20 if self.on_gpu else 4),
            untimed=2 if self.on_gpu else 0,
        )
        for worker in workers:
            worker.close()
            if worker.failure:
                self.outcome.errors.append(f"batch {batch}: {worker.failure}")
        self.cases[batch] = timings
        if WEFT in timings and len(timings) > 1:
            self.outcome.fast_enough &= report.print_ratios(timings, input_shape(batch))
        sys.stdout.flush()
        sides = {
            name: {
                "median_ms": timing.median,
                "mean_ms": timing.mean,
                "turns_ms": timing.turns,
                "warm_ups_ms": warm_ups[name],
                "first_step_difference": differences[name],
            }
            for name, timing in timings.items()
        }
        return {"input_shape": input_shape(batch), "sides": sides}


def run(options: argparse.Namespace) -> Outcome:
    # This process only compares results; with one thread it leaves none spinning.
    torch.set_num_threads(1)
    with ExitStack() as cleanup:
        bench = _Run(options, cleanup)
        setup = bench.describe()
        print("{device}, {threads} threads, {precision}, PyTorch {pytorch}".format(**setup))
        print(f"Peers: {', '.join(bench.peers)}", flush=True)
        cases = [
            bench.measure(batch, workers)
            for batches in bench.batches_to_start_together()
            for batch, workers in bench.start_workers(batches).items()
        ]
    report.print_table(bench.cases)
    bench.outcome.data = {**setup, "cases": cases}
    return bench.outcome
