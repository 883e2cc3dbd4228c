"""ONNX Runtime's side: runtime_worker.py DEVICE THREADS. The commands are those of worker.cpp."""

from __future__ import annotations

import sys
import time
from typing import Any

import onnxruntime
from safetensors.numpy import load_file, save_file

from harness import answer_commands, time_calls


class Side:
    def __init__(self, device: str, threads: int) -> None:
        self.provider = "CPUExecutionProvider" if device == "cpu" else "CUDAExecutionProvider"
        if self.provider not in onnxruntime.get_available_providers():
            raise SystemExit(f"bench: this ONNX Runtime has no {self.provider}")
        # Every graph optimisation is on by default.
        self.options = onnxruntime.SessionOptions()
        self.options.intra_op_num_threads = threads
        # Errors only: it warns on each call if an exporter declared another output shape.
        self.options.log_severity_level = 3

    def read_inputs(self, path: str) -> list[float]:
        self.inputs = load_file(path)
        return []

    def load(self, path: str) -> list[float]:
        start = time.perf_counter()
        # It would otherwise move to the CPU, whose time would then pass for a GPU's.
        self.session = onnxruntime.InferenceSession(
            path, self.options, [self.provider], enable_fallback=0
        )
        if self.provider not in self.session.get_providers():
            raise SystemExit(f"bench: ONNX Runtime could not start {self.provider}")
        self.step()
        return [1e3 * (time.perf_counter() - start)]

    def step(self) -> Any:
        return self.session.run(None, self.inputs)

    def save(self, path: str) -> list[float]:
        save_file({str(i): output for i, output in enumerate(self.step())}, path)
        return []

    def time(self, count: str) -> list[float]:
        # A run returns when its outputs are on the host.
        return time_calls(self.step, int(count), "cpu")


def main() -> None:
    side = Side(sys.argv[1], int(sys.argv[2]))
    answer_commands(
        {"inputs": side.read_inputs, "load": side.load, "save": side.save, "time": side.time}
    )


if __name__ == "__main__":
    main()
