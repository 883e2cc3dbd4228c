"""The printed report, the verdicts and the JSON."""

from __future__ import annotations

import statistics
from dataclasses import asdict, dataclass
from typing import Any

from steps.case import BEST, COMPILED, EAGER, Result, Target
from steps.peers import AS_INSTALLED, PEERS, WEFT

# Weft's time and memory at ten times a batch, over those at that batch.
_SCALING_LIMIT = 11.0


def _mark(passed: bool) -> str:
    return "✔️" if passed else "❌"


def _ms(value: float) -> str:
    return f"{value:.{1 if value >= 10 else 3}f}ms"


def _mib(size: int) -> str:
    return f"{size / (1 << 20):,.0f}"


def _print_time(result: Result, side: str, title: str) -> None:
    timing = result.sides[side].timing
    details = [
        f"= {_ms(sum(timing.samples))} / {len(timing.samples)}",
        f"input_shape={result.input_shape}",
        *result.case.notes,
    ]
    print(f"{title} {result.case.workload} time: {_ms(timing.mean)} ({', '.join(details)})")


def print_ratios(result: Result) -> None:
    """Weft against PyTorch as installed, and against each peer that a target names."""
    if WEFT not in result.sides:
        return
    _print_time(result, WEFT, WEFT)
    # A ratio without a threshold of its own is marked against 1.
    thresholds: dict[str, float] = {}
    titles = {AS_INSTALLED: "PyTorch"}
    for target in (Target(EAGER), *result.case.targets):
        if peer := result.fastest(target.against):
            thresholds[peer] = max(thresholds.get(peer, 1.0), target.each or 1.0)
            title = "Best PyTorch" if target.against == BEST else target.against
            titles.setdefault(peer, f"{title} ({peer})")
    for peer, threshold in thresholds.items():
        _print_time(result, peer, titles[peer])
        ours, theirs = result.sides[WEFT].timing.mean, result.sides[peer].timing.mean
        mark = _mark(theirs / ours >= threshold)
        print(f"{mark} Relative speed: {theirs / ours:.2f} (= {_ms(theirs)} / {_ms(ours)})")


def _bandwidth_share(result: Result, side: str, bandwidth: float | None) -> float | None:
    if bandwidth is None or result.case.least_bytes is None:
        return None
    return result.case.least_bytes / (result.sides[side].timing.median / 1e3) / bandwidth


def print_table(results: list[Result], on_gpu: bool, bandwidth: float | None) -> None:
    heading = f"\n  {'side':25}{'median ms':>10}  {'middle half':21}{'over Weft (turns)':21}"
    with_memory = any(result.memories() for result in results)
    if with_memory:
        heading += " peak MiB" if on_gpu else " peak MiB  before"
    print((heading + ("  bandwidth" if bandwidth else "")).rstrip())
    for result in results:
        print(result.case)
        for name, side in result.sides.items():
            spread = "{:.3f} - {:.3f}".format(*side.timing.middle_half)
            ratio = ""
            if name != WEFT and WEFT in result.sides:
                turns = side.timing.ratios_to(result.sides[WEFT].timing)
                ratio = f"{statistics.median(turns):.2f} ({min(turns):.2f} - {max(turns):.2f})"
            row = f"  {name:25}{side.timing.median:10.3f}  {spread:21}{ratio:21}"
            if side.memory:
                row += f"{_mib(side.memory.peak):>9}{'' if on_gpu else _mib(side.memory.before):>8}"
            if share := _bandwidth_share(result, name, bandwidth):
                row += f"{share:11.0%}"
            print(row.rstrip())
    if with_memory and on_gpu:
        print("Memory is the most that the side's allocator held on the GPU over the timed steps.")
    elif with_memory:
        print("Memory is the process's resident size: its peak over the timed steps, and before")
        print("the model was made.")


@dataclass
class Verdict:
    subject: str
    value: float
    limit: float
    at_most: bool = False
    detail: str = ""

    @property
    def passed(self) -> bool:
        return self.value <= self.limit if self.at_most else self.value >= self.limit

    def __str__(self) -> str:
        wanted = f"{'at most' if self.at_most else 'at least'} {self.limit:g}"
        detail = f" ({self.detail})" if self.detail else ""
        value = self.value if isinstance(self.value, int) else f"{self.value:.3f}"
        return f"{_mark(self.passed)} {self.subject}: {value}, {wanted}{detail}"


def _judge_speed(group: list[Result], target: Target) -> list[Verdict]:
    ratios = [(ratio, result) for result in group if (ratio := result.ratio(target.against))]
    if not ratios:
        return []
    subject = f"{group[0].case.group} against {target.against}"
    if target.against == BEST and not all(result.fastest(COMPILED) for _, result in ratios):
        subject += f" without {COMPILED}"
    mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
    lowest, worst = min(ratios, key=lambda pair: pair[0])
    verdicts = []
    if target.geometric_mean:
        over = f"{subject}, geometric mean of {len(ratios)}"
        verdicts.append(Verdict(over, mean, target.geometric_mean))
    if target.each and len(ratios) == 1:
        verdicts.append(Verdict(subject, lowest, target.each, detail=f"batch {worst.case.batch}"))
    elif target.each:
        detail = f"{worst.case}; geometric mean {mean:.2f}"
        over = f"{subject}, lowest of {len(ratios)}"
        verdicts.append(Verdict(over, lowest, target.each, detail=detail))
    return verdicts


def _judge_memory(result: Result) -> list[Verdict]:
    peers = {name: memory for name, memory in result.memories().items() if name in PEERS}
    ours, limit = result.memories().get(WEFT), result.case.memory_limit
    if not (ours and limit and peers and all(memory.peak for memory in peers.values())):
        return []
    peer, theirs = min(peers.items(), key=lambda pair: pair[1].peak)
    detail = f"{_mib(ours.peak)} MiB / {_mib(theirs.peak)} of {peer}"
    if theirs.before:
        detail += f"; {_mib(ours.before)} and {_mib(theirs.before)} before the model was made"
    return [Verdict(f"{result.case}, peak memory", ours.peak / theirs.peak, limit, True, detail)]


def _judge_scaling(small: Result, large: Result) -> list[Verdict]:
    same_step = (small.case.workload, small.case.notes) == (large.case.workload, large.case.notes)
    one, ten = small.memories().get(WEFT), large.memories().get(WEFT)
    if not (same_step and one and ten and large.case.batch == 10 * small.case.batch):
        return []
    growth = {
        "time": large.sides[WEFT].timing.mean / small.sides[WEFT].timing.mean,
        "peak memory": ten.peak / one.peak,
    }
    return [
        Verdict(f"{large.case}, {name} over batch {small.case.batch}", value, _SCALING_LIMIT, True)
        for name, value in growth.items()
    ]


def judge(results: list[Result]) -> list[Verdict]:
    """A verdict for each target that the cases and peers of this run bear on."""
    verdicts = []
    for name in dict.fromkeys(result.case.group for result in results):
        group = [result for result in results if result.case.group == name]
        for target in group[0].case.targets:
            verdicts += _judge_speed(group, target)
        for result in group:
            verdicts += _judge_memory(result)
            for larger in group:
                verdicts += _judge_scaling(result, larger)
    return verdicts


def to_json(result: Result, bandwidth: float | None) -> dict[str, Any]:
    case = result.case
    sides = {
        name: {
            "median_ms": side.timing.median,
            "mean_ms": side.timing.mean,
            "turns_ms": [[round(ms, 4) for ms in turn] for turn in side.timing.turns],
            "warm_ups_ms": side.warm_ups,
            "first_step_difference": side.differences,
            "memory_bytes": asdict(side.memory) if side.memory else None,
            "bandwidth_share": _bandwidth_share(result, name, bandwidth),
        }
        for name, side in result.sides.items()
    }
    return {
        "name": str(case),
        **{key: getattr(case, key) for key in ("group", "workload", "mode", "dtype", "batch")},
        "input_shape": result.input_shape,
        "least_bytes": case.least_bytes,
        "best_peer": result.fastest(BEST),
        "ratios": {against: result.ratio(against) for against in (EAGER, BEST, COMPILED)},
        "sides": sides,
        "agrees": result.agrees,
        "profile": result.profile,
        "errors": result.errors,
    }
