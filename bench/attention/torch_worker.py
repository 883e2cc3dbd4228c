"""PyTorch's side: torch_worker.py DEVICE THREADS. The commands are those of worker.cpp."""

from __future__ import annotations

import torch
from safetensors.torch import load_file, save_file

from harness import serve_pytorch, time_calls

Tensors = dict[str, torch.Tensor]
_OPERANDS = ["query", "key", "value"]


def attend(given: Tensors, is_causal: bool) -> Tensors:
    """The output and, if `given` has its gradient, the operands'. Heads lie side by side."""
    operands = [given[name].detach().requires_grad_("gradient" in given) for name in _OPERANDS]
    query, key, value = (operand.transpose(1, 2) for operand in operands)
    output = torch.nn.functional.scaled_dot_product_attention(
        query, key, value, given.get("mask"), is_causal=is_causal, enable_gqa=True
    ).transpose(1, 2)
    if "gradient" not in given:
        return {"output": output}
    gradients = torch.autograd.grad(output, operands, given["gradient"])
    return {"output": output.detach(), **dict(zip(_OPERANDS, gradients))}


class Side:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.given: Tensors = {}
        self.is_causal = False

    def load(self, path: str, is_causal: str) -> list[float]:
        self.given = {name: t.to(self.device, copy=True) for name, t in load_file(path).items()}
        self.is_causal = is_causal == "1"
        return []

    def save(self, path: str) -> list[float]:
        results = attend(self.given, self.is_causal)
        save_file({name: t.cpu().contiguous() for name, t in results.items()}, path)
        return []

    def time(self, count: str) -> list[float]:
        return time_calls(lambda: attend(self.given, self.is_causal), int(count), self.device.type)


if __name__ == "__main__":
    serve_pytorch(Side, "load", "save", "time")
