"""PyTorch's side: torch_worker.py PEER DEVICE THREADS. The commands are those of runner.h.

`prepare` is its own: it fills torch.compile's cache.
"""

from __future__ import annotations

import importlib
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from harness import answer_commands
from steps import networks
from steps.agreement import State
from steps.layers import LAYERS
from steps.networks import NETWORKS, WITH_ADAMW
from steps.peers import PEERS, ZENTORCH, Peer

Launch = Callable[[], State]


class Runner:
    def __init__(self, peer: Peer, device: torch.device) -> None:
        self.peer = peer
        self.device = device
        self.on_gpu = device.type == "cuda"
        self.captured = peer.captured and self.on_gpu
        self.optimizer: torch.optim.Optimizer | None = None
        self.graph: torch.cuda.CUDAGraph | None = None

    def load(self, workload: str, mode: str, dtype: str, weights: str, batch: str) -> list[float]:
        self.optimizer = self.graph = None
        self.workload = workload
        self.weights = weights
        self.in_bfloat16 = dtype == "bfloat16"
        self.batch = {name: t.to(self.device, copy=True) for name, t in load_file(batch).items()}
        if workload in NETWORKS:
            self.net = NETWORKS[workload]()
        else:
            shapes = {name: t.shape for name, t in load_file(weights).items()}
            self.net = torch.nn.ParameterDict({n: torch.empty(s) for n, s in shapes.items()})
        self.net.to(self.device).load_state_dict(load_file(weights))
        if self.peer.channels_last and workload in NETWORKS and self.batch["input"].dim() == 4:
            self.net.to(memory_format=torch.channels_last)
            for name, tensor in self.batch.items():
                if tensor.dim() == 4:
                    self.batch[name] = tensor.to(memory_format=torch.channels_last)
        self.launch: Launch = {
            "training": self._training,
            "inference": self._inference,
            "forward": self._forward,
            "backward": self._backward,
            "update": self._update,
        }[mode]()
        if self.on_gpu:
            torch.cuda.synchronize()
        return []

    def _compiled(self, function: Any) -> Any:
        if not self.peer.compiled:
            return function
        # An earlier case's guards must not be checked on every call.
        torch.compiler.reset()
        mode = "reduce-overhead" if self.on_gpu and not self.peer.captured else None
        if self.peer.autotuned:
            mode = "max-autotune"
        return torch.compile(function, backend=self.peer.backend, mode=mode, dynamic=False)

    def _autocast(self) -> Any:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.in_bfloat16)

    def _make_optimizer(self, fused: bool) -> torch.optim.Optimizer:
        options = {"lr": 0.001, "fused": fused or None}
        if self.workload in (*WITH_ADAMW, "adamw"):
            options["capturable"] = self.captured
            self.optimizer = torch.optim.AdamW(self.net.parameters(), **options)
        else:
            self.optimizer = torch.optim.SGD(self.net.parameters(), momentum=0.9, **options)
        return self.optimizer

    def _training(self) -> Launch:
        optimizer = self._make_optimizer(fused=self.peer.channels_last)
        net = self.net
        loss_of = self._compiled(lambda batch: networks.loss(net, batch))

        def launch() -> State:
            optimizer.zero_grad()
            with self._autocast():
                loss = loss_of(self.batch)
            loss.backward()
            optimizer.step()
            return {"loss": loss.detach()}

        return launch

    def _inference(self) -> Launch:
        if self.peer.compiled:
            from torch._inductor import config

            # The weights become constants: batch norm is folded, and they are cast and packed once.
            config.freezing = True
        net = self._compiled(self.net.eval())
        inputs = networks.inputs(self.batch).values()

        def launch() -> State:
            with torch.inference_mode(), self._autocast():
                return {"output": net(*inputs)}

        return launch

    def _forward(self) -> Launch:
        weights = {name: tensor.detach() for name, tensor in self.net.items()}
        layer = self._compiled(LAYERS[self.workload])
        return lambda: {"output": layer(weights, self.batch)}

    def _backward(self) -> Launch:
        layer = LAYERS[self.workload]
        weights = dict(self.net.items())

        def joint(weights: State, batch: State) -> tuple[torch.Tensor, State]:
            output, pull_back = torch.func.vjp(lambda w: layer(w, batch), weights)
            return output, pull_back(batch["upstream"])[0]

        def apart(weights: State, batch: State) -> tuple[torch.Tensor, State]:
            output = layer(weights, batch)
            gradients = torch.autograd.grad(output, list(weights.values()), batch["upstream"])
            return output.detach(), dict(zip(weights, gradients))

        if self.peer.joint:
            weights = {name: tensor.detach() for name, tensor in weights.items()}
            both = self._compiled(joint)
        else:
            layer, both = self._compiled(layer), apart

        def launch() -> State:
            output, gradients = both(weights, self.batch)
            return {"output": output, **{f"gradient:{n}": g for n, g in gradients.items()}}

        return launch

    def _update(self) -> Launch:
        for name, parameter in self.net.items():
            parameter.grad = self.batch[name]
        # torch.compile writes its own kernels from the plain optimizer, and skips the fused one.
        optimizer = self._make_optimizer(fused=self.peer.channels_last and not self.peer.compiled)
        step = self._compiled(lambda: optimizer.step())

        def launch() -> State:
            step()
            return {}

        return launch

    def _capture(self) -> torch.cuda.CUDAGraph:
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                self.launch()
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        # On the same stream, so that whatever the warm-up tied to a stream is tied to this one.
        with torch.cuda.graph(graph, stream=stream):
            self.captured_results = self.launch()
        return graph

    def step(self) -> State:
        if self.captured:
            self.graph = self.graph or self._capture()
            self.graph.replay()
            results = self.captured_results
        else:
            if self.peer.compiled and self.on_gpu:
                torch.compiler.cudagraph_mark_step_begin()
            results = self.launch()
        if "loss" in results:
            results["loss"].item()
        if self.on_gpu:
            torch.cuda.synchronize()
        return results

    def _timed_step(self) -> float:
        start = time.perf_counter()
        self.step()
        return (time.perf_counter() - start) * 1e3

    def time(self, count: str) -> list[float]:
        return [self._timed_step() for _ in range(int(count))]

    def prepare(self) -> list[float]:
        """Only compiles. It may share the GPU, so cuDNN tries no plans in huge workspaces."""
        torch.backends.cudnn.benchmark = False
        self.launch()
        return []

    def first_step(self, path: str) -> list[float]:
        if self.optimizer:
            self.net.load_state_dict(load_file(self.weights))
            for state in self.optimizer.state.values():
                for tensor in state.values():
                    tensor.zero_()
        results = {**self.step(), **(self.net.state_dict() if self.optimizer else {})}
        save_file({name: t.cpu().contiguous() for name, t in results.items()}, path)
        return [results["loss"].item()] if "loss" in results else []

    def reset_gpu_peak(self) -> list[float]:
        if self.on_gpu:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        return []

    def commands(self) -> dict[str, Callable[..., list[float]]]:
        return {
            "ready": list,
            "load": self.load,
            "prepare": self.prepare,
            "time": self.time,
            "first_step": self.first_step,
            "reset_gpu_peak": self.reset_gpu_peak,
            "gpu_peak": lambda: [torch.cuda.max_memory_reserved() if self.on_gpu else 0],
        }


def main() -> None:
    peer, device = PEERS[sys.argv[1]], torch.device(sys.argv[2])
    torch.set_num_threads(int(sys.argv[3]))
    torch.backends.cudnn.benchmark = peer.tuned
    if peer.backend == ZENTORCH:
        importlib.import_module(ZENTORCH)  # That registers its back end.
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
    answer_commands(Runner(peer, device).commands())


if __name__ == "__main__":
    main()
