"""ResNet-50's training step on two ranks, beside PyTorch's DistributedDataParallel"""

from __future__ import annotations

import argparse
import os
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from ddp.ranks import Ranks, rank_folder
from harness import Outcome, Worker, choose_device, positive_int
from steps import comparison, networks
from steps.agreement import network_bounds
from steps.case import BEST, Case, Target
from steps.peers import PEERS, WEFT


def add_arguments(parser: argparse.ArgumentParser) -> None:
    batches = [16, 8, 4, 2, 1]
    parser.add_argument("--batch", type=positive_int, nargs="+", default=batches, help="per rank")
    parser.add_argument(
        "--world-size", type=positive_int, default=2, help="the ranks, which share --threads"
    )
    comparison.add_arguments(parser)
    parser.set_defaults(peers=["channels-last"])


class ParallelComparison(comparison.Comparison):
    def spawn(self, side: str, folder: Path) -> Worker:
        command, env = comparison.side_command(side, self.device, self.options)
        if side not in PEERS:
            command[0] = str(Path(command[0]).with_name("bench_ddp"))
        else:
            command[command.index("steps.torch_worker")] = "ddp.torch_worker"
        return Ranks(side, command, env, folder, self.options.world_size)

    def _write_problem(self, trial: comparison._Trial) -> None:
        for rank in range(1, self.options.world_size):
            folder = rank_folder(trial.folder, rank)
            torch.manual_seed(rank)
            save_file(networks.make_batch(trial.case.workload, trial.case.batch), folder / "batch")
            os.symlink(trial.folder / "weights", folder / "weights")
        super()._write_problem(trial)

    def _compare_results(self, trial: comparison._Trial) -> dict[str, dict[str, float]]:
        found = super()._compare_results(trial)
        if WEFT not in found:
            return found
        first = load_file(trial.folder / f"{WEFT}.result")
        for rank in range(1, self.options.world_size):
            other = load_file(rank_folder(trial.folder, rank) / f"{WEFT}.result")
            if not all(torch.equal(first[name], other[name]) for name in first.keys() - {"loss"}):
                trial.result.errors.append(f"the weights of rank {rank} differ")
        return found


def run(options: argparse.Namespace) -> Outcome:
    device = choose_device(options.device)
    on_gpu = device != "cpu"
    if on_gpu and torch.cuda.device_count() < options.world_size:
        raise SystemExit(f"bench: {options.world_size} ranks need a GPU each; try --device cpu")
    if options.first_step:
        raise SystemExit("bench: --first-step times one process, so this suite has none")
    options.threads = max(1, options.threads // options.world_size)
    cases = [
        Case(
            "resnet50",
            "training",
            batch,
            group="resnet50 ddp",
            targets=(Target(BEST, each=1.0 if on_gpu else 1.3),),
            bounds=network_bounds("resnet50", "float32", on_gpu),
            notes=("ddp", f"world size={options.world_size}"),
        )
        for batch in dict.fromkeys(options.batch)
    ]
    print(f"Each of {options.world_size} ranks: ", end="")
    outcome = ParallelComparison(options, device).run(cases)
    outcome.data["world_size"] = options.world_size
    return outcome
