"""One rank of PyTorch's side: torch_worker.py PEER DEVICE THREADS. See ranks.py."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import distributed

from ddp.ranks import rank_folder
from harness import answer_commands
from steps.peers import PEERS
from steps.torch_worker import Launch, Runner

Command = Callable[..., list[float]]


class ParallelRunner(Runner):
    def _training(self) -> Launch:
        plain = self.net
        # Gradients that live in the buckets spare PyTorch a copy of each.
        self.net = torch.nn.parallel.DistributedDataParallel(plain, gradient_as_bucket_view=True)
        launch = super()._training()
        self.net = plain
        return launch


def _jointly(command: Command) -> Command:
    def run(*args: str) -> list[float]:
        answer = command(*args)
        distributed.barrier()
        return answer

    return run


def main() -> None:
    side, device = sys.argv[1], torch.device(sys.argv[2])
    rank, size = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    torch.set_num_threads(int(sys.argv[3]))
    torch.backends.cudnn.benchmark = PEERS[side].tuned
    if device.type == "cuda":
        device = torch.device("cuda", (device.index or 0) + rank)
        torch.cuda.set_device(device)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    meeting = Path(f"{side}.store").absolute().as_uri()
    backend = "gloo" if device.type == "cpu" else "nccl"
    distributed.init_process_group(backend, meeting, rank=rank, world_size=size)
    os.chdir(rank_folder(Path(), rank))
    Path(f"{side}.pid").write_text(str(os.getpid()))
    if rank > 0:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    commands = ParallelRunner(PEERS[side], device).commands()
    answer_commands({name: _jointly(command) for name, command in commands.items()})
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
