"""The cases, as far as the suite must know them. worker.cpp draws their weights and inputs."""

from __future__ import annotations

from dataclasses import dataclass

# Timing starts with the tenth call.
WARM_UPS = 9


@dataclass(frozen=True)
class Case:
    calls_in_a_turn: int
    dtype: str = "float32"
    # What the report says of the way in which torch.compile runs it.
    compile_note: str = ""


_DECODING = "tokens only; its untimed prefill is eager"
_FORCES = "forces by torch.func.grad, since it has no double backward"

CASES = {
    "decode": Case(12, compile_note=_DECODING),
    "decode-bfloat16": Case(12, "bfloat16", _DECODING),
    "encoder-serve": Case(12),
    "encoder-train": Case(6),
    "forces-32": Case(40, compile_note=_FORCES),
    "forces-2048": Case(3, compile_note=_FORCES),
    "resnet": Case(12),
}
