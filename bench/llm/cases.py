"""What is measured, and its targets."""

from __future__ import annotations

from dataclasses import dataclass

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PRECISIONS = ["float32", "bfloat16", "8", "4"]


def precision_in_words(precision: str) -> str:
    return f"{precision} bits" if precision.isdigit() else precision


@dataclass(frozen=True)
class Race:
    """A timed case."""

    # Tells a worker what an iteration is.
    command: str
    peer: str
    # The peer's time over Weft's, for each precision that the case runs in.
    targets: dict[str, float]
    turns: int = 5


LLAMA_CPP = "llama.cpp"
PYTORCH = "PyTorch"
RACES = {
    "prompt-512": Race("prompt 512", LLAMA_CPP, dict.fromkeys(PRECISIONS, 2)),
    "prompt-2048": Race("prompt 2048", LLAMA_CPP, dict.fromkeys(PRECISIONS, 2), turns=3),
    "decode": Race("decode 128 64", LLAMA_CPP, dict(zip(PRECISIONS, [1, 1.2, 1.5, 1.5]))),
    "lora": Race("lora 2048 1e-3 adapters", PYTORCH, {"float32": 2.5, "bfloat16": 2.5}, turns=2),
}
CASES = [*RACES, "perplexity", "loading"]

# The relative L2 distance between the sides' last logits, or their losses. llama.cpp may keep its
# cache in float16, and each side quantises in its own way.
AGREEMENT = {"float32": 0.01, "bfloat16": 0.1, "8": 0.2, "4": 0.6}
LOSS_AGREEMENT = {"float32": 1e-4, "bfloat16": 1e-2}
PERPLEXITY_WINDOW = 512
LOADING_LIMIT = 1.2


@dataclass(frozen=True)
class LlamaSettings:
    flash_attention: bool
    cache: str
    micro_batch: int = 512

    def __str__(self) -> str:
        return f"{'flash' if self.flash_attention else 'plain'} attention, {self.cache} cache"


LLAMA_SETTINGS = [
    LlamaSettings(flash, cache) for flash in (True, False) for cache in ("float16", "float32")
]
