"""`FOLDER TOKENS THREADS DEVICE`: PyTorch's side of LoRA, eager with transformers. See suite.py."""

from __future__ import annotations

import sys
import time
from functools import partial
from pathlib import Path

import torch
import transformers
from safetensors import safe_open

from harness import answer_commands


def _adapted(
    a: torch.Tensor,
    b: torch.Tensor,
    scale: float,
    _layer: torch.nn.Module,
    inputs: tuple[torch.Tensor],
    output: torch.Tensor,
) -> torch.Tensor:
    linear = torch.nn.functional.linear
    return (output + linear(linear(inputs[0].to(a.dtype), a) * scale, b)).to(output.dtype)


class Server:
    def __init__(self, folder: str, tokens: str, threads: str, device: str) -> None:
        torch.set_num_threads(int(threads))
        self._folder = folder
        self._tokens = [int(word) for word in Path(tokens).read_text().split()]
        self._device = device
        self._losses: list[float] = []

    def load(self, precision: str) -> list[float]:
        model = transformers.AutoModelForCausalLM.from_pretrained(
            self._folder, dtype=getattr(torch, precision), attn_implementation="sdpa"
        )
        self._model = model.to(self._device).requires_grad_(False)
        return []

    def lora(self, length: str, lr: str, path: str) -> list[float]:
        with safe_open(path, "pt", self._device) as file:
            rank, alpha, *_ = file.metadata()["weft.lora"].split()
            names = file.keys()
            adapters = {name: file.get_tensor(name).clone().requires_grad_() for name in names}
        for name, layer in self._model.named_modules():
            if f"{name}.lora_A.weight" in adapters:
                a, b = (adapters[f"{name}.lora_{side}.weight"] for side in "AB")
                layer.register_forward_hook(partial(_adapted, a, b, float(alpha) / int(rank)))
        self._optimizer = torch.optim.AdamW(
            adapters.values(), lr=float(lr), weight_decay=0, fused=True
        )
        self._ids = torch.tensor([self._tokens[: int(length) + 1]], device=self._device)
        return []

    def _loss(self) -> torch.Tensor:
        logits = self._model(self._ids[:, :-1], use_cache=False).logits.float()
        return torch.nn.functional.cross_entropy(logits[0], self._ids[0, 1:])

    def _step(self) -> float:
        start = time.perf_counter()
        loss = self._loss()
        loss.backward()
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._losses.append(loss.item())
        return 1e3 * (time.perf_counter() - start)

    def time(self, count: str) -> list[float]:
        return [self._step() for _ in range(int(count))]

    def result(self) -> list[float]:
        return self._losses


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    server = Server(*sys.argv[1:])
    answer_commands({name: getattr(server, name) for name in ("load", "lora", "time", "result")})


if __name__ == "__main__":
    main()
