"""An inference runtime's side: runtime_worker.py RUNTIME DEVICE THREADS.

The commands are those of runner.h that apply. It runs the model that export.py wrote. It never
imports PyTorch, whose threads and memory would count against the runtime.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from safetensors.numpy import load_file, save_file

from harness import answer_commands, time_calls
from steps.peers import ONNX_RUNTIME, OPENVINO

MODEL_FILES = {OPENVINO: "model.xml", ONNX_RUNTIME: "model.onnx"}

# From the arrays of a batch to the model's output.
Arrays = dict[str, Any]
Step = Callable[[], Any]


def import_runtime(name: str) -> ModuleType:
    # OpenVINO reports its own import to its makers, unless it fails to import this.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return importlib.import_module(name)


def _load_openvino(
    openvino: ModuleType, path: str, dtype: str, threads: int, batch: Arrays
) -> Step:
    required = {
        # Left to itself, it computes in bfloat16 wherever the processor can.
        "INFERENCE_PRECISION_HINT": getattr(
            openvino.Type, "bf16" if dtype == "bfloat16" else "f32"
        ),
        "INFERENCE_NUM_THREADS": threads,
    }
    # Without the last, it would use only one thread of a core that has two.
    settings = {**required, "PERFORMANCE_HINT": "LATENCY", "ENABLE_HYPER_THREADING": True}
    model = openvino.Core().compile_model(path, "CPU", settings)
    for name, wanted in required.items():
        if (found := model.get_property(name)) != wanted:
            raise SystemExit(f"bench: OpenVINO chose {found} for {name}, and not {wanted}")
    request = model.create_infer_request()
    for port in model.inputs:
        request.set_tensor(port, openvino.Tensor(batch[port.any_name]))
    return lambda: request.infer(share_outputs=True)[0]


def _load_onnx_runtime(ort: ModuleType, path: str, dtype: str, threads: int, batch: Arrays) -> Step:
    if dtype != "float32":
        raise SystemExit(f"bench: ONNX Runtime cannot run in {dtype}")
    # Every graph optimisation is on by default.
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
    inputs = {port.name: batch[port.name] for port in session.get_inputs()}
    return lambda: session.run(None, inputs)[0]


class Side:
    def __init__(self, name: str, threads: int) -> None:
        self.name = name
        self.threads = threads
        self.runtime = import_runtime(name)

    def load(
        self, _workload: str, _mode: str, dtype: str, _weights: str, batch: str
    ) -> list[float]:
        load = _load_openvino if self.name == OPENVINO else _load_onnx_runtime
        path = f"exported-{self.name}/{MODEL_FILES[self.name]}"
        self.step = load(self.runtime, path, dtype, self.threads, load_file(batch))
        return []

    def time(self, count: str) -> list[float]:
        return time_calls(self.step, int(count), "cpu")

    def first_step(self, path: str) -> list[float]:
        save_file({"output": self.step()}, path)
        return []


def main() -> None:
    side = Side(sys.argv[1], int(sys.argv[3]))
    answer_commands(
        {"ready": list, "load": side.load, "time": side.time, "first_step": side.first_step}
    )


if __name__ == "__main__":
    main()
