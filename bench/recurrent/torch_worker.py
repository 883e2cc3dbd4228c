"""PyTorch's side: torch_worker.py DEVICE THREADS. The commands are those of worker.cpp."""

from __future__ import annotations

import torch
from safetensors.torch import load_file, save_file

from harness import serve_pytorch, time_calls


class Side:
    def __init__(self, device: torch.device) -> None:
        self.device = device

    def load(self, path: str, kind: str, trains: str, _form: str) -> list[float]:
        state = load_file(path)
        self.input = state.pop("input").to(self.device, copy=True)
        self.layer = getattr(torch.nn, kind)(self.input.shape[2], state["weight_hh_l0"].shape[1])
        self.layer.load_state_dict(state)
        self.trains = trains == "1"
        self.layer.to(self.device).train(self.trains)
        return []

    def step(self) -> dict[str, torch.Tensor]:
        with torch.inference_mode(not self.trains):
            output = self.layer(self.input)[0]
        if not self.trains:
            return {"output": output}
        self.layer.zero_grad()
        output.square().sum().backward()
        gradients = {name: parameter.grad for name, parameter in self.layer.named_parameters()}
        return {"output": output.detach(), **gradients}

    def save(self, path: str) -> list[float]:
        save_file({name: t.cpu().contiguous() for name, t in self.step().items()}, path)
        return []

    def time(self, count: str) -> list[float]:
        return time_calls(self.step, int(count), self.device.type)


if __name__ == "__main__":
    serve_pytorch(Side, "load", "save", "time")
