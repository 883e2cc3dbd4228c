"""What Weft is compared with, and Weft's own variants."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Peer:
    """A way of running PyTorch."""

    # tcmalloc on the CPU, cudnn.benchmark on a GPU.
    tuned: bool = True
    # Channels-last tensors, and the fused optimizer.
    channels_last: bool = True
    # torch.compile; on a GPU in its reduce-overhead mode, unless `captured`.
    compiled: bool = False
    # The whole step, optimizer included, replayed as one CUDA Graph.
    captured: bool = False
    # A layer's forward and backward passes compiled as one graph, which is how Weft sees them.
    joint: bool = False
    # torch.compile times its own product kernels against the library's.
    autotuned: bool = False
    # torch.compile's back end.
    backend: str = "inductor"


WEFT = "Weft"
AS_INSTALLED = "eager"
MAX_AUTOTUNE = "max-autotune"
ZENTORCH = "zentorch"

PEERS = {
    AS_INSTALLED: Peer(tuned=False, channels_last=False),
    "eager-tuned": Peer(channels_last=False),
    "channels-last": Peer(),
    "cuda-graph": Peer(captured=True),
    "compile": Peer(compiled=True),
    "compile-cuda-graph": Peer(compiled=True, captured=True),
    "compile-joint": Peer(compiled=True, joint=True),
    "compile-joint-cuda-graph": Peer(compiled=True, captured=True, joint=True),
    MAX_AUTOTUNE: Peer(compiled=True, autotuned=True),
    ZENTORCH: Peer(compiled=True, backend=ZENTORCH),
}

# These run an exported model on the CPU. Each name is also that of its Python package.
OPENVINO = "openvino"
ONNX_RUNTIME = "onnxruntime"
RUNTIMES = (OPENVINO, ONNX_RUNTIME)

ALL_PEERS = (*PEERS, *RUNTIMES)
# Each needs a package of its name, which a host may lack, and does only inference on the CPU.
EXTRAS = (ZENTORCH, *RUNTIMES)

# Weft with one of its overlaps on a GPU turned off, and the setting that does it.
SWITCHED_OFF = {
    "Weft-no-early-start": "WEFT_CUDA_EARLY_START",
    "Weft-no-parallel-branch": "WEFT_CUDA_PARALLEL_BRANCH",
}

# The settings that keep Weft, oneDNN (OpenVINO's too), PyTorch's kernels, Inductor and MKL to AVX2.
AVX2_SETTINGS = {
    "WEFT_CPU_TARGET": "x86-64-v3",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "TORCHINDUCTOR_CPP_MARCH": "x86-64-v3",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def is_compiled(side: str) -> bool:
    return side in PEERS and PEERS[side].compiled


def applies_to(peer: str, mode: str) -> bool:
    if peer in EXTRAS:
        return mode == "inference"
    return mode == "backward" or not PEERS[peer].joint


def why_left_out(peer: str, dtype: str, flags: set[str], avx2: bool) -> str | None:
    """Why a peer cannot do the others' work, on a processor with `flags` that is kept to `avx2`."""
    if avx2 and "avx512f" in flags and peer in (ONNX_RUNTIME, ZENTORCH):
        return "the settings for AVX2 do not cover its kernels"
    if dtype == "bfloat16" and peer == ONNX_RUNTIME:
        return "it has no bfloat16 products on this CPU"
    if dtype == "bfloat16" and peer in EXTRAS and (avx2 or "avx512_bf16" not in flags):
        return "its bfloat16 needs AVX-512 BF16"
    return None
