"""The printed report, the verdicts and the JSON."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any

from ratios import Ratio, geometric_mean, ratio_of
from steps.case import BEST, BEST_PEER, COMPILED, COVERED, EAGER, Result, Target
from steps.peers import AS_INSTALLED, PEERS, WEFT

# Weft's time and memory at ten times a batch, over those at that batch.
_SCALING_LIMIT = 11.0


def _mark(passed: bool) -> str:
    return "✔️" if passed else "❌"


def format_ms(value: float) -> str:
    """With at least four digits, so that the quotient of two is their ratio to two decimals."""
    return f"{value:.{max(1, 3 - math.floor(math.log10(value)))}f}"


def _ms(value: float) -> str:
    return f"{format_ms(value)}ms"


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
            title = target.against.replace("best", "Best")
            titles.setdefault(peer, f"{title} ({peer})")
    for peer, threshold in thresholds.items():
        _print_time(result, peer, titles[peer])
        ours, theirs = result.sides[WEFT].timing, result.sides[peer].timing
        ratio = ratio_of(theirs, ours)
        interval = (
            ", 95% interval {:.2f} to {:.2f}".format(*ratio.interval) if ratio.interval else ""
        )
        print(
            f"{_mark(ratio.value >= threshold)} Relative speed: {ratio.value:.2f} "
            f"(= {_ms(theirs.mean)} / {_ms(ours.mean)}){interval}"
        )
    for peer, reason in result.left_out.items():
        print(f"Left out {peer}: {reason}")
    for state, seconds in result.first_step_extra_s.items():
        print(f"{WEFT}'s first step, {state} cache: {seconds:.2f} s more than a steady one")


def _bandwidth_share(result: Result, side: str, bandwidth: float | None) -> float | None:
    if bandwidth is None or result.case.least_bytes is None:
        return None
    return result.case.least_bytes / (result.sides[side].timing.mean / 1e3) / bandwidth


def print_table(results: list[Result], on_gpu: bool, bandwidth: float | None) -> None:
    heading = f"\n  {'side':25}{'mean ms':>10}{'steps':>7}  {'over Weft (95% interval)':25}"
    with_memory = any(result.memories() for result in results)
    if with_memory:
        heading += " peak MiB" if on_gpu else "  net MiB  before"
    print((heading + ("  bandwidth" if bandwidth else "")).rstrip())
    for result in results:
        print(result.case)
        for name, side in result.sides.items():
            timing, ratio = side.timing, ""
            if name != WEFT and WEFT in result.sides:
                ratio = str(ratio_of(timing, result.sides[WEFT].timing))
            row = f"  {name:25}{format_ms(timing.mean):>10}{len(timing.samples):7}  {ratio:25}"
            if side.memory:
                row += f"{_mib(side.memory.net):>9}{'' if on_gpu else _mib(side.memory.before):>8}"
            if share := _bandwidth_share(result, name, bandwidth):
                row += f"{share:11.0%}"
            print(row.rstrip())
    if with_memory and on_gpu:
        print("Memory is the most that the side's allocator held on the GPU over the timed steps.")
    elif with_memory:
        print("Memory is the process's peak resident size over the timed steps, net of its size")
        print("before the model was made.")


@dataclass
class Verdict:
    subject: str
    value: float
    limit: float
    at_most: bool = False
    detail: str = ""
    interval: tuple[float, float] | None = None

    @property
    def passed(self) -> bool:
        return self.value <= self.limit if self.at_most else self.value >= self.limit

    def __str__(self) -> str:
        wanted = f"{'at most' if self.at_most else 'at least'} {self.limit:g}"
        detail = f" ({self.detail})" if self.detail else ""
        value = self.value if isinstance(self.value, int) else f"{self.value:.3f}"
        interval = " ({:.2f} to {:.2f})".format(*self.interval) if self.interval else ""
        return f"{_mark(self.passed)} {self.subject}: {value}{interval}, {wanted}{detail}"


@dataclass
class _Summary:
    """A group's ratios against one kind of peer."""

    count: int
    mean: Ratio
    lowest: Ratio
    worst: Result


def _summarise(group: list[Result], against: str) -> _Summary | None:
    ratios = [(ratio, result) for result in group if (ratio := result.ratio(against))]
    if not ratios:
        return None
    lowest, worst = min(ratios, key=lambda pair: pair[0].value)
    return _Summary(len(ratios), geometric_mean([ratio for ratio, _ in ratios]), lowest, worst)


def _judge_speed(group: list[Result], target: Target) -> list[Verdict]:
    found = _summarise(group, target.against)
    if not found:
        return []
    subject = f"{group[0].case.group} against {target.against}"
    if target.against in (BEST, BEST_PEER) and not all(each.fastest(COMPILED) for each in group):
        subject += f" without {COMPILED}"
    verdicts = []
    if target.geometric_mean:
        over = f"{subject}, geometric mean of {found.count}"
        interval = found.mean.interval
        verdicts.append(Verdict(over, found.mean.value, target.geometric_mean, interval=interval))
    if target.each:
        detail = f"{found.worst.case}, against {found.worst.fastest(target.against)}"
        if found.count > 1:
            subject += f", lowest of {found.count}"
            if not target.geometric_mean:
                detail += f"; geometric mean {found.mean.value:.2f}"
        lowest = found.lowest
        verdicts.append(Verdict(subject, lowest.value, target.each, False, detail, lowest.interval))
    return verdicts


def _leanest(result: Result) -> str | None:
    """The PyTorch peer that needs least memory, if any was measured."""
    sizes = {name: memory.net for name, memory in result.memories().items() if name in PEERS}
    return min(sizes, key=sizes.__getitem__) if sizes and min(sizes.values()) > 0 else None


def _judge_memory(result: Result) -> list[Verdict]:
    memories, peer, limit = result.memories(), _leanest(result), result.case.memory_limit
    if not (WEFT in memories and limit and peer):
        return []
    ours, theirs = memories[WEFT].net, memories[peer].net
    detail = f"{_mib(ours)} MiB / {_mib(theirs)} of {peer}"
    return [Verdict(f"{result.case}, net memory", ours / theirs, limit, True, detail)]


def _judge_first_step(result: Result) -> list[Verdict]:
    limits = result.case.first_step_limits_s
    return [
        Verdict(f"{result.case}, first step's extra seconds, {state} cache", s, limits[state], True)
        for state, s in result.first_step_extra_s.items()
        if state in limits
    ]


def _judge_scaling(small: Result, large: Result) -> list[Verdict]:
    same_step = (small.case.workload, small.case.notes) == (large.case.workload, large.case.notes)
    one, ten = small.memories().get(WEFT), large.memories().get(WEFT)
    if not (same_step and one and ten and large.case.batch == 10 * small.case.batch):
        return []
    growth = {
        "time": large.sides[WEFT].timing.mean / small.sides[WEFT].timing.mean,
        "net memory": ten.net / one.net,
    }
    return [
        Verdict(f"{large.case}, {name} over batch {small.case.batch}", value, _SCALING_LIMIT, True)
        for name, value in growth.items()
    ]


def _groups(results: list[Result]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.case.group, []).append(result)
    return groups


def judge(results: list[Result]) -> list[Verdict]:
    """A verdict for each target that the cases and peers of this run bear on."""
    verdicts = []
    for group in _groups(results).values():
        for target in group[0].case.targets:
            verdicts += _judge_speed(group, target)
        for result in group:
            verdicts += _judge_memory(result) + _judge_first_step(result)
            for larger in group:
                verdicts += _judge_scaling(result, larger)
    return verdicts


def _ratio_to_json(ratio: Ratio) -> dict[str, Any]:
    return {"value": ratio.value, "interval": ratio.interval}


def groups_to_json(results: list[Result]) -> list[dict[str, Any]]:
    """Each group's ratios to the best peer, with its target for them if it has one."""
    return [
        {
            "name": name,
            "geometric_mean": _ratio_to_json(found.mean),
            "lowest": _ratio_to_json(found.lowest),
            "target": next(
                (asdict(t) for t in group[0].case.targets if t.against == BEST_PEER), {}
            ),
        }
        for name, group in _groups(results).items()
        if (found := _summarise(group, BEST_PEER))
    ]


def to_json(result: Result, bandwidth: float | None) -> dict[str, Any]:
    case = result.case
    ratios = {against: result.ratio(against) for against in COVERED}
    sides = {
        name: {
            "mean_ms": side.timing.mean,
            "turns_ms": [[round(ms, 4) for ms in turn] for turn in side.timing.turns],
            "warm_ups_ms": side.warm_ups,
            "first_step_difference": side.differences,
            "memory_bytes": side.memory and {**asdict(side.memory), "net": side.memory.net},
            "bandwidth_share": _bandwidth_share(result, name, bandwidth),
        }
        for name, side in result.sides.items()
    }
    return {
        "name": str(case),
        **{key: getattr(case, key) for key in ("group", "workload", "mode", "dtype", "batch")},
        "input_shape": result.input_shape,
        "least_bytes": case.least_bytes,
        "best_peer": result.fastest(BEST_PEER),
        "leanest_pytorch": _leanest(result),
        "ratios": {against: ratio and ratio.value for against, ratio in ratios.items()},
        "intervals": {against: ratio and ratio.interval for against, ratio in ratios.items()},
        "first_step_extra_s": result.first_step_extra_s,
        "left_out": result.left_out,
        "sides": sides,
        "agrees": result.agrees,
        "profile": result.profile,
        "errors": result.errors,
    }
