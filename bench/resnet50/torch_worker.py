"""PyTorch's side: torch_worker.py PEER DEVICE THREADS. The commands are those of worker.cpp."""

from __future__ import annotations

import sys
import time

import torch
import torchvision
from safetensors.torch import load_file, save_file

from harness import answer_commands
from resnet50.peers import PEERS, Peer


class Trainer:
    def __init__(self, peer: Peer, device: torch.device, weights: str, batch: str) -> None:
        self.on_gpu = device.type == "cuda"
        self.peer = peer
        self.weights = weights
        layout = torch.channels_last if peer.channels_last else torch.contiguous_format
        self.net = torchvision.models.resnet50().to(device, memory_format=layout)
        self.net.load_state_dict(load_file(weights))
        data = load_file(batch)
        self.images = data["images"].to(device, memory_format=layout)
        self.labels = data["labels"].to(device)
        self.optimizer = torch.optim.SGD(
            self.net.parameters(), lr=0.001, momentum=0.9, fused=peer.channels_last or None
        )
        self.loss_of = self._forward
        if peer.compiled:
            mode = "reduce-overhead" if self.on_gpu and not peer.captured else None
            self.loss_of = torch.compile(self._forward, mode=mode, dynamic=False)
        self.graph: torch.cuda.CUDAGraph | None = None

    def _forward(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self.net(images), labels)

    def _launch(self) -> torch.Tensor:
        self.optimizer.zero_grad()
        loss = self.loss_of(self.images, self.labels)
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def _capture(self) -> torch.cuda.CUDAGraph:
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                self._launch()
        torch.cuda.current_stream().wait_stream(stream)
        self.optimizer.zero_grad()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self.captured_loss = self._launch()
        return graph

    def step(self) -> float:
        if self.peer.captured:
            self.graph = self.graph or self._capture()
            self.graph.replay()
            loss = self.captured_loss.item()
        else:
            loss = self._launch().item()
        if self.on_gpu:
            torch.cuda.synchronize()
        return float(loss)

    def timed_step(self) -> float:
        start = time.perf_counter()
        self.step()
        return (time.perf_counter() - start) * 1e3

    def first_step(self, result: str) -> float:
        self.net.load_state_dict(load_file(self.weights))
        for state in self.optimizer.state.values():
            state["momentum_buffer"].zero_()
        loss = self.step()
        save_file({name: t.cpu().contiguous() for name, t in self.net.state_dict().items()}, result)
        return loss


def main() -> None:
    peer, device = PEERS[sys.argv[1]], torch.device(sys.argv[2])
    torch.set_num_threads(int(sys.argv[3]))
    torch.backends.cudnn.benchmark = peer.tuned
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
    trainer: Trainer

    def load(weights: str, batch: str) -> list[float]:
        nonlocal trainer
        trainer = Trainer(peer, device, weights, batch)
        return []

    answer_commands(
        {
            "load": load,
            "time": lambda count: [trainer.timed_step() for _ in range(int(count))],
            "first_step": lambda result: [trainer.first_step(result)],
        }
    )


if __name__ == "__main__":
    main()
