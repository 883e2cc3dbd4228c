"""ResNet-50 on two ranks, against PyTorch's DistributedDataParallel with Gloo.

The ranks start from different weights, and get different batches. Run as a program, this file is
one of PyTorch's ranks.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import torch
import torchvision
from safetensors.torch import load_file, save_file

from harness import Row, Run, distance

State = dict[str, torch.Tensor]

MPIRUN = Path(__file__).resolve().parents[2] / "scripts/local_mpirun"
RANKS = 2
STEPS = 3
# In float64, where rounding hides no fault. No library convolves in it, hence the small images.
BATCH_SHAPE = [2, 3, 64, 64]
SGD = {"lr": 0.002, "momentum": 0.9, "weight_decay": 1e-4}
BOUND = 1e-7


def write_problem(folder: Path, rank: int) -> None:
    torch.manual_seed(rank)
    net = torchvision.models.resnet50().double()
    for module in net.modules():
        # At full scale an untrained network amplifies rounding from one step to the next.
        if isinstance(module, torchvision.models.resnet.Bottleneck):
            torch.nn.init.constant_(module.bn3.weight, 0.1)
    save_file(net.state_dict(), folder / f"weights-{rank}")
    images = torch.randn(STEPS, *BATCH_SHAPE, dtype=torch.float64)
    labels = torch.randint(1000, [STEPS, BATCH_SHAPE[0]])
    save_file({"images": images, "labels": labels}, folder / f"batches-{rank}")


def train_in_pytorch(folder: Path, rank: int) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    meeting = (folder / "store").as_uri()
    torch.distributed.init_process_group("gloo", meeting, rank=rank, world_size=RANKS)
    net = torchvision.models.resnet50().double()
    net.load_state_dict(load_file(folder / f"weights-{rank}"))
    ddp = torch.nn.parallel.DistributedDataParallel(net)
    optimizer = torch.optim.SGD(net.parameters(), **SGD)
    batches = load_file(folder / f"batches-{rank}")
    losses = []
    for images, labels in zip(batches["images"], batches["labels"]):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(ddp(images), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    result = {"losses": torch.stack(losses)}
    result |= {f"grad.{name}": parameter.grad for name, parameter in net.named_parameters()}
    result |= {f"state.{name}": tensor for name, tensor in net.state_dict().items()}
    save_file(result, folder / f"torch-{rank}")
    torch.distributed.destroy_process_group()


def on_ranks(*command: object) -> None:
    subprocess.run([*map(str, [MPIRUN, "-n", RANKS, *command])], check=True)


def worst_of(what: str, pattern: str, ours: State, theirs: State) -> Row:
    errors = {key: distance(ours[key], theirs[key]) for key in theirs if re.match(pattern, key)}
    worst = max(errors, key=lambda key: errors[key])
    return Row(f"{what}, worst of {len(errors)}", errors[worst], BOUND, worst.partition(".")[2])


def check(run: Run) -> Iterator[Row]:
    for rank in range(RANKS):
        write_problem(run.folder, rank)
    worker = run.build / "tests/parity/parity_worker"
    # NCCL needs a GPU for each rank.
    device = run.device if torch.cuda.device_count() >= RANKS else "cpu"
    on_ranks(worker, "ddp", device, run.folder, STEPS, *SGD.values())
    on_ranks(sys.executable, __file__, run.folder)
    ours, theirs = (
        [load_file(run.folder / f"{side}-{rank}") for rank in range(RANKS)]
        for side in ("weft", "torch")
    )
    for rank in range(RANKS):
        error = distance(ours[rank]["losses"], theirs[rank]["losses"])
        yield Row(f"rank {rank}: losses of {STEPS} steps", error, BOUND, f"on {device}")
    yield worst_of("last gradients", r"grad\.", ours[0], theirs[0])
    yield worst_of("weights", r"state\..*\.(weight|bias)$", ours[0], theirs[0])
    yield worst_of("running statistics", r"state\..*\.(running_|num_batches)", ours[0], theirs[0])
    shared = ours[0].keys() - {"losses"}
    unequal = sum(not torch.equal(ours[0][name], ours[1][name]) for name in shared)
    yield Row("tensors whose bits differ between the ranks", unequal, 0, f"of {len(shared)}")


if __name__ == "__main__":
    train_in_pytorch(Path(sys.argv[1]), int(os.environ["OMPI_COMM_WORLD_RANK"]))
