"""Exports a network for an inference runtime, in the way that its makers recommend for PyTorch.

`export.py RUNTIME WORKLOAD FOLDER` reads `weights` and `batch` from the current folder. It is a
process of its own, so that the runtime is only ever imported without a network.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import torch
from safetensors.torch import load_file

from harness import WITHOUT_NETWORK
from launch import cache_root, peer_environment
from steps import networks
from steps.peers import OPENVINO
from steps.runtime_worker import MODEL_FILES, import_runtime

# All our code that decides what is exported.
_SOURCES = ("export.py", "networks.py", "transformer_models.py", "unet.py")


def _fingerprint(runtime: str, folder: Path) -> str:
    digest = hashlib.sha256(" ".join(map(version, ("torch", "torchvision", runtime))).encode())
    for file in (*map(Path(__file__).with_name, _SOURCES), folder / "weights"):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def link_exported(runtime: str, workload: str, batch: int, folder: Path) -> None:
    """Puts the model of the problem in `folder` where the runtime's worker looks for it.

    Exporting takes longer than timing, so the latest file of each case is kept.
    """
    versions = cache_root().absolute() / "exported" / f"{runtime}-{workload}-{batch}"
    kept = versions / _fingerprint(runtime, folder)
    if not kept.exists():
        shutil.rmtree(versions, ignore_errors=True)
        versions.mkdir(parents=True)
        partial = tempfile.mkdtemp(dir=versions)
        command = [*WITHOUT_NETWORK, sys.executable, "-m", "steps.export", runtime, workload]
        env = {**os.environ, **peer_environment(with_tcmalloc=False)}
        subprocess.run([*command, partial], cwd=folder, env=env, stdout=sys.stderr, check=True)
        os.rename(partial, kept)
    (folder / f"exported-{runtime}").symlink_to(kept)


def main() -> None:
    runtime, workload, destination = sys.argv[1:]
    path = Path(destination) / MODEL_FILES[runtime]
    net = networks.NETWORKS[workload]().eval()
    net.load_state_dict(load_file("weights"))
    inputs = networks.inputs(load_file("batch"))
    example = tuple(inputs.values())
    # nn.TransformerEncoder's fast path is one op, which no other runtime has.
    torch.backends.mha.set_fastpath_enabled(False)
    if runtime == OPENVINO:
        openvino = import_runtime(runtime)
        shapes = [list(tensor.shape) for tensor in example]
        model = openvino.convert_model(net, example_input=example, input=shapes)
        for port, name in zip(model.inputs, inputs):
            port.get_tensor().set_names({name})
        openvino.save_model(model, path, compress_to_fp16=False)
    else:
        torch.onnx.export(net, example, path, input_names=list(inputs), verbose=False)


if __name__ == "__main__":
    main()
