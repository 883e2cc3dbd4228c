"""What a suite asks to have measured, and what it gets back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from harness import Timing
from ratios import Ratio, ratio_of
from steps.peers import ALL_PEERS, AS_INSTALLED, PEERS, RUNTIMES, WEFT, is_compiled

# Of a network's step.
DTYPES = ["float32", "bfloat16"]
MODES = ["training", "inference"]

# Whom a ratio is taken against: the fastest of the peers that the name covers.
EAGER = "PyTorch eager"
BEST = "best PyTorch"
COMPILED = "torch.compile"
RUNTIME = "OpenVINO or ONNX Runtime"
BEST_PEER = "best peer"
COVERED = {
    EAGER: (AS_INSTALLED,),
    BEST: tuple(PEERS),
    COMPILED: tuple(filter(is_compiled, PEERS)),
    RUNTIME: RUNTIMES,
    BEST_PEER: ALL_PEERS,
}


def step_notes(mode: str, dtype: str) -> tuple[str, ...]:
    return tuple(word for word in (dtype, mode) if word not in ("float32", "training"))


@dataclass(frozen=True)
class Target:
    """Least ratios of a peer's time to Weft's, over a group of cases."""

    against: str
    each: float | None = None
    geometric_mean: float | None = None


@dataclass(frozen=True)
class Case:
    # A name in networks.py or layers.py, and in worker.cpp.
    workload: str
    # training or inference, of a network; forward or backward (with the forward pass), of a
    # layer; or update, which is the optimizer alone.
    mode: str
    batch: int
    # Cases of one group are judged together, by the same targets.
    group: str
    targets: tuple[Target, ...]
    # For the figures of agreement.differences().
    bounds: Mapping[str, float]
    # bfloat16 is under autocast.
    dtype: str = "float32"
    # What the report adds after the input's shape.
    notes: tuple[str, ...] = ()
    # The most that Weft's net memory may be, as a share of the leanest PyTorch's.
    memory_limit: float | None = None
    # For Result.first_step_extra_s.
    first_step_limits_s: Mapping[str, float] = field(default_factory=dict)
    # What any implementation must read and write, if the report is to show bandwidth.
    least_bytes: int | None = None

    def __str__(self) -> str:
        return ", ".join([self.workload, *self.notes, f"batch {self.batch}"])


@dataclass
class Memory:
    """In bytes."""

    # Before the model was made.
    before: int
    # Over the timed steps.
    peak: int

    @property
    def net(self) -> int:
        return self.peak - self.before


@dataclass
class Side:
    timing: Timing
    memory: Memory | None
    warm_ups: list[float]
    differences: dict[str, float]


@dataclass
class Result:
    case: Case
    input_shape: list[int]
    # Those that lived to the end.
    sides: dict[str, Side] = field(default_factory=dict)
    # The peers that could not do this work, and why.
    left_out: dict[str, str] = field(default_factory=dict)
    # What Weft's first step took over a steady one, with an "empty" and a "warm" disk cache.
    first_step_extra_s: dict[str, float] = field(default_factory=dict)
    # Whether Weft's first step agrees with another side's. None if there was none to compare.
    agrees: bool | None = None
    # The profiler's table, if it was asked for.
    profile: str | None = None
    errors: list[str] = field(default_factory=list)

    def fastest(self, against: str) -> str | None:
        peers = [name for name in self.sides if name in COVERED[against]]
        return min(peers, key=lambda name: self.sides[name].timing.mean, default=None)

    def ratio(self, against: str) -> Ratio | None:
        peer = self.fastest(against)
        if peer is None or WEFT not in self.sides:
            return None
        return ratio_of(self.sides[peer].timing, self.sides[WEFT].timing)

    def memories(self) -> dict[str, Memory]:
        return {name: side.memory for name, side in self.sides.items() if side.memory}
