"""The ways of running PyTorch that Weft is compared with, and Weft's own variants."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Peer:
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


WEFT = "Weft"
AS_INSTALLED = "eager"

PEERS = {
    AS_INSTALLED: Peer(tuned=False, channels_last=False),
    "eager-tuned": Peer(channels_last=False),
    "channels-last": Peer(),
    "cuda-graph": Peer(captured=True),
    "compile": Peer(compiled=True),
    "compile-cuda-graph": Peer(compiled=True, captured=True),
    "compile-joint": Peer(compiled=True, joint=True),
    "compile-joint-cuda-graph": Peer(compiled=True, captured=True, joint=True),
}

# Weft with one of its overlaps on a GPU turned off, and the setting that does it.
SWITCHED_OFF = {
    "Weft-no-early-start": "WEFT_CUDA_EARLY_START",
    "Weft-no-parallel-branch": "WEFT_CUDA_PARALLEL_BRANCH",
}


def is_compiled(side: str) -> bool:
    return side in PEERS and PEERS[side].compiled
