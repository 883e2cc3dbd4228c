"""A case's measurements, and their table, verdicts and JSON."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from harness import Timing
from sizes.cases import CASES
from steps.case import COMPILED, EAGER
from steps.peers import WEFT
from steps.report import Verdict

# For each peer, its title and the least ratio of its time to Weft's.
TARGETS = {"eager": (EAGER, 2.0), "compile": (COMPILED, 1.3)}
# A new size may take this many times its fixed time, or else so many milliseconds more.
_NEW_SIZE_FACTOR, _NEW_SIZE_EXTRA_MS = 1.2, 0.2
_MOST_PROGRAMS = 10


@dataclass
class Side:
    timing: Timing
    warm_ups_ms: list[float]
    # Weft's programs or torch.compile's graphs: in all, and those that came after the warm-ups.
    programs: int
    late_programs: int


@dataclass
class Probe:
    """A size's time when it was new, and its time in a function that only ever had that size."""

    size: list[int]
    new_ms: float
    fixed_ms: float

    @property
    def ratio(self) -> float:
        return self.new_ms / self.fixed_ms

    @property
    def limit(self) -> float:
        return max(_NEW_SIZE_FACTOR, round(1 + _NEW_SIZE_EXTRA_MS / self.fixed_ms, 3))

    def __str__(self) -> str:
        return f"{self.size}: {self.new_ms:.3f} ms new, {self.fixed_ms:.3f} ms fixed"


@dataclass
class Result:
    name: str
    # Of every call, in order.
    sizes: list[list[int]] = field(default_factory=list)
    # Those that lived to the end.
    sides: dict[str, Side] = field(default_factory=dict)
    probes: list[Probe] = field(default_factory=list)
    # For each side but the first, how far its results are from the first's.
    differences: dict[str, dict[str, float]] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)

    def ratios(self) -> dict[str, float]:
        """Each peer's mean time over Weft's."""
        peers = [name for name in self.sides if name != WEFT and WEFT in self.sides]
        return {name: self.sides[name].timing.mean / self.sides[WEFT].timing.mean for name in peers}


def print_result(result: Result) -> None:
    print(f"\n{result.name:16}{'mean ms':>10}{'median ms':>11}{'over Weft':>11}  programs (late)")
    ratios = result.ratios()
    for name, side in result.sides.items():
        ratio = f"{ratios[name]:.2f}" if name in ratios else ""
        programs = f"{side.programs} ({side.late_programs})" if side.programs else ""
        note = CASES[result.name].compile_note if name == "compile" else ""
        times = f"{side.timing.mean:10.3f}{side.timing.median:11.3f}"
        print(f"  {name:14}{times}{ratio:>11}  {programs:17}{note}".rstrip())
    for probe in result.probes:
        print(f"  size {probe}, {probe.ratio:.2f} times")


def judge(result: Result) -> list[Verdict]:
    verdicts = []
    for peer, ratio in result.ratios().items():
        title, least = TARGETS[peer]
        verdicts.append(Verdict(f"{result.name} against {title}", ratio, least))
    if result.probes:
        # A size is new only once, so each probe is a single sample, and the median one decides.
        ordered = sorted(result.probes, key=lambda probe: probe.ratio / probe.limit)
        median = ordered[len(ordered) // 2]
        subject = f"{result.name}, a new size over a fixed one, median of {len(ordered)}"
        verdicts.append(Verdict(subject, median.ratio, median.limit, True, str(median)))
    if weft := result.sides.get(WEFT):
        verdicts.append(Verdict(f"{result.name}, programs", weft.programs, _MOST_PROGRAMS, True))
    return verdicts


def to_json(result: Result) -> dict[str, Any]:
    sides = {
        name: {
            "mean_ms": side.timing.mean,
            "median_ms": side.timing.median,
            "turns_ms": side.timing.turns,
            "warm_ups_ms": side.warm_ups_ms,
            "programs": side.programs,
            "late_programs": side.late_programs,
        }
        for name, side in result.sides.items()
    }
    return {**asdict(result), "sides": sides, "ratios": result.ratios()}
