"""PyTorch's side: torch_worker.py eager|compile DEVICE THREADS.

It has the commands `load CASE`, `time`, `results` and `programs` of worker.cpp, and reads the files
that Weft's side saved.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import torchvision
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch._dynamo.utils import counters
from torch._inductor import config as inductor_config
from torch.fx.experimental import _config as shapes_config

from harness import answer_commands
from sizes.cases import CASES, WARM_UPS
from sizes.inputs import Input, load_inputs
from sizes.models import Decoder, Encoder, ForceField

# Gives the output, or in training the loss.
Forward = Callable[[Input], Tensor]


class Runner:
    def __init__(self, compiles: bool, device: torch.device) -> None:
        self.compiles = compiles
        self.device = device
        self.optimizer: torch.optim.Optimizer | None = None

    def load(self, name: str) -> list[float]:
        # An earlier case's guards must not be checked on every call.
        torch.compiler.reset()
        counters.clear()
        # Inductor parallelises by the first sizes that it sees, but leaves them out of its cache's
        # keys. Without a tag, 2,048 atoms would get the code that it wrote for 32.
        torch.compiler.config.cache_key_tag = name
        self.dtype = getattr(torch, CASES[name].dtype)
        self.inputs = load_inputs("inputs", str(self.device))
        self.calls = 0
        self.forward: Forward = {
            "decode": self._decode,
            "decode-bfloat16": self._decode,
            "encoder-serve": self._serve_encoder,
            "encoder-train": self._train_encoder,
            "forces-32": self._train_force_field,
            "forces-2048": self._train_force_field,
            "resnet": self._resnet,
        }[name]()
        self._synchronize()
        return []

    def _load_net(self, make: Callable[[], nn.Module], trains: bool) -> Any:
        with torch.device("meta"):
            self.net = make().to(self.dtype)
        self.net.to_empty(device=self.device).train(trains).load_state_dict(load_file("weights"))
        parameters = list(self.net.parameters())
        self.optimizer = torch.optim.AdamW(parameters, lr=1e-4, fused=True) if trains else None
        # In inference the weights become constants: batch norm is folded, and they are packed once.
        inductor_config.freezing = not trains
        return self.net

    def _compiled(self, function: Any) -> Any:
        # With `fullgraph`, whatever would fall back to eager code is an error instead.
        return torch.compile(function, dynamic=True, fullgraph=True) if self.compiles else function

    def _decode(self) -> Forward:
        prefill = self._load_net(Decoder, trains=False)
        decode = self._compiled(prefill)
        return lambda x: (decode if self.calls else prefill)(x.tensors["ids"], x.size[0])

    def _serve_encoder(self) -> Forward:
        net = self._compiled(self._load_net(Encoder, trains=False))
        return lambda x: net(x.tensors["ids"])

    def _train_encoder(self) -> Forward:
        net = self._load_net(Encoder, trains=True)
        loss = self._compiled(lambda ids, labels: F.cross_entropy(net(ids), labels))
        return lambda x: loss(x.tensors["ids"], x.tensors["labels"])

    def _train_force_field(self) -> Forward:
        loss = self._compiled(self._load_net(ForceField, trains=True).loss)
        return lambda x: loss(x.tensors)

    def _resnet(self) -> Forward:
        net = self._load_net(torchvision.models.resnet18, trains=False)
        net = self._compiled(net.to(memory_format=torch.channels_last))
        for each in self.inputs:
            each.tensors["images"] = each.tensors["images"].to(memory_format=torch.channels_last)
        return lambda x: net(x.tensors["images"])

    def _synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize()

    def _call(self) -> Tensor:
        if self.optimizer:
            self.optimizer.zero_grad()
            result = self.forward(self.inputs[self.calls])
            result.backward(inputs=self.optimizer.param_groups[0]["params"])
            self.optimizer.step()
            result.item()
        else:
            with torch.inference_mode():
                result = self.forward(self.inputs[self.calls])
        self._synchronize()
        return result

    def _timed_call(self) -> float:
        programs = self.programs()
        start = time.perf_counter()
        self._call()
        elapsed_ms = (time.perf_counter() - start) * 1e3
        if self.calls >= WARM_UPS and self.programs() != programs:
            # One late compile would outweigh all other calls, as it would not in a long run.
            return self._timed_call()
        self.calls += 1
        return elapsed_ms

    def time(self, count: str) -> list[float]:
        return [self._timed_call() for _ in range(int(count))]

    def results(self, path: str) -> list[float]:
        if self.optimizer:
            self.net.load_state_dict(load_file("weights"))
            found = {"loss": self._call().detach()}
            found |= {f"gradient:{name}": p.grad for name, p in self.net.named_parameters()}
        else:
            found = {"output": self._call()}
        save_file({name: t.cpu().contiguous() for name, t in found.items()}, path)
        return []

    def programs(self) -> list[float]:
        return [counters["stats"]["unique_graphs"]]


def main() -> None:
    device = torch.device(sys.argv[2])
    torch.set_num_threads(int(sys.argv[3]))
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
    # Otherwise extents that are equal by chance in the first call cost a second compile.
    shapes_config.use_duck_shape = False
    runner = Runner(sys.argv[1] == "compile", device)
    # The encoder's fast path is eager code's best. But it makes a layer one op that Inductor only
    # calls, which took 107 ms of processor time against 46 for the layer compiled.
    torch.backends.mha.set_fastpath_enabled(not runner.compiles)
    answer_commands(
        {name: getattr(runner, name) for name in ("load", "time", "results", "programs")}
    )


if __name__ == "__main__":
    main()
