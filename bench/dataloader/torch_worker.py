"""PyTorch's side of the loader benchmark, with the arguments and commands of worker.cpp."""

from __future__ import annotations

import sys
import time
import warnings

import torch
from timm.data import create_transform
from torchvision.datasets import ImageFolder

from harness import answer_commands


def main(folder: str, device: str, workers: str, batch: str) -> None:
    warnings.filterwarnings("ignore", "This DataLoader will create")
    transform = create_transform(
        input_size=224,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="bicubic",
        re_prob=0.25,
        re_mode="pixel",
        re_count=1,
    )
    loader = torch.utils.data.DataLoader(
        ImageFolder(folder, transform),
        batch_size=int(batch),
        shuffle=True,
        num_workers=int(workers),
        pin_memory=device != "cpu",
    )
    batches = iter(loader)

    def take() -> torch.Tensor:
        images, _ = (field.to(device, non_blocking=True) for field in next(batches))
        if device != "cpu":
            torch.cuda.synchronize(device)
        return images

    def describe(count: str) -> list[float]:
        taken = torch.stack([take() for _ in range(int(count))])
        return [*taken.shape[1:], taken.square().mean().sqrt().item()]

    def time_batches(count: str) -> list[float]:
        times = [time.perf_counter()]
        for _ in range(int(count)):
            take()
            times.append(time.perf_counter())
        return [1e3 * (end - start) for start, end in zip(times, times[1:])]

    answer_commands({"describe": describe, "time": time_batches})


if __name__ == "__main__":
    main(*sys.argv[1:])
