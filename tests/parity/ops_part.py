"""Every variant of the table of op samples: values, gradients and refusals.

The table is in tests/frontend/ops/samples.h. An error here is a count of variants that disagree.
"""

from __future__ import annotations

import json
import math
import re
import runpy
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from harness import Row, Run

Json = dict[str, Any]

# Relative to 1 or, if that is more, to the element or to the largest finite one of its tensor.
TOLERANCES = {
    torch.float64: 1e-12,
    torch.float32: 1e-5,
    torch.float16: 2**-8,
    torch.bfloat16: 2**-5,
}
HALF = (torch.float16, torch.bfloat16)
# How PyTorch says that a call makes sense, but that it has no kernel for the dtype.
NO_KERNEL = re.compile(r"not implemented for '\w+'")
MAX_SHOWN = 3
# On a hard variant, how many times PyTorch's own error ours may be.
MAX_ERROR_RATIO = 4


def peer_names() -> dict[str, Any]:
    """What a row's Python expression may use."""
    names = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "math": math}
    names |= {"nan": math.nan, "inf": math.inf}
    for path in sorted(Path(__file__).parent.glob("*_peers.py")):
        names |= runpy.run_path(str(path))
    return names


def decode(data: Json | None) -> torch.Tensor | None:
    if data is None:
        return None
    dtype = getattr(torch, data["dtype"])
    parse = float if dtype.is_floating_point else int
    return torch.tensor([*map(parse, data["values"].split())], dtype=dtype).reshape(data["shape"])


def as_view(x: torch.Tensor) -> torch.Tensor:
    """Stored as the `transposed` variant is on Weft's side."""
    if x.dim() == 1:
        return x.repeat_interleave(2)[::2]
    reverse = [*reversed(range(x.dim()))]
    return x.permute(reverse).contiguous().permute(reverse)


def flatten(result: Any) -> list[torch.Tensor]:
    if isinstance(result, (tuple, list)):
        return [tensor for item in result for tensor in flatten(item)]
    return [torch.as_tensor(result)]


@dataclass
class Outcome:
    results: list[torch.Tensor] = field(default_factory=list)
    gradients: list[torch.Tensor | None] = field(default_factory=list)
    has_derivative: bool = True
    refusal: str | None = None
    # In a float64 outcome, how far from each result, and each gradient, PyTorch's usual one is.
    result_errors: dict[int, float] = field(default_factory=dict)
    gradient_errors: dict[int, float] = field(default_factory=dict)


def run_peer(call: Any, variant: Json, widen: bool = False) -> Outcome:
    """`widen` computes in float64 from the same inputs."""
    inputs = []
    for data in variant["inputs"]:
        x = decode(data)
        assert x is not None
        x = x.double() if widen and x.is_floating_point() else x
        x = as_view(x) if variant["kind"] == "transposed" else x
        inputs.append(x.requires_grad_(data["requires_grad"]))
    try:
        outcome = Outcome(flatten(call(inputs)))
    except (
        RuntimeError,
        ValueError,
        IndexError,
        TypeError,
        AssertionError,
        ArithmeticError,
    ) as error:
        return Outcome(refusal=f"{type(error).__name__}: {error}".partition("\n")[0])
    pairs = [
        (result, cotangent.to(result.dtype))
        for result, cotangent in zip(outcome.results, map(decode, variant["cotangents"]))
        if result.requires_grad and cotangent is not None and cotangent.shape == result.shape
    ]
    variables = [x for x in inputs if x.requires_grad]
    if pairs and variables:
        outputs, cotangents = zip(*pairs)
        try:
            found = iter(torch.autograd.grad(outputs, variables, cotangents, allow_unused=True))
        except RuntimeError:
            return Outcome(outcome.results, has_derivative=False)
        outcome.gradients = [next(found) if x.requires_grad else None for x in inputs]
    return outcome


def errors(
    rounded: Sequence[torch.Tensor | None], exact: Sequence[torch.Tensor | None]
) -> dict[int, float]:
    """The largest finite difference in each pair."""
    return {
        i: float((a.detach().double() - b.detach()).nan_to_num(0, 0, 0).abs().max())
        for i, (a, b) in enumerate(zip(rounded, exact))
        if a is not None and b is not None and b.is_floating_point() and b.numel() > 0
    }


def is_close(
    ours: torch.Tensor, theirs: torch.Tensor, each_alone: bool = False, peer_error: float = 0
) -> bool:
    if not ours.is_floating_point() or ours.numel() == 0:
        return bool(torch.equal(ours, theirs))
    actual, expected = ours.double(), theirs.detach().to(ours.dtype).double()
    scale = expected.nan_to_num(0, 0, 0).abs().clamp(min=1)
    bound = TOLERANCES[ours.dtype] * (scale if each_alone else scale.max())
    near = (actual - expected).abs() <= bound + MAX_ERROR_RATIO * peer_error
    return bool((near | (actual == expected) | (actual.isnan() & expected.isnan())).all())


def shown(x: torch.Tensor) -> str:
    return " ".join(f"{value:.7g}" for value in x.flatten().tolist()[:12])


def contrast(what: str, ours: torch.Tensor, theirs: torch.Tensor) -> str:
    """From the first element that differs."""
    if ours.shape != theirs.shape:
        return f"{what} is {[*ours.shape]}; PyTorch's {[*theirs.shape]}"
    a, b = ours.flatten().double(), theirs.detach().flatten().double()
    same = torch.isclose(a, b, rtol=TOLERANCES.get(ours.dtype, 0), atol=0, equal_nan=True)
    first = int((~same).byte().argmax())
    return f"{what}, from element {first}: {shown(a[first:])}; PyTorch {shown(b[first:])}"


def type_fault(variant: Json, theirs: Outcome) -> str | None:
    ours = [f"{data['dtype']}{data['shape']}" for data in variant["results"]]
    peer = [f"{x.dtype}{[*x.shape]}".removeprefix("torch.") for x in theirs.results]
    return None if ours == peer else f"gives {' '.join(ours)}; PyTorch {' '.join(peer)}"


def value_fault(row: Json, variant: Json, theirs: Outcome) -> str | None:
    for i, (ours, peer) in enumerate(zip(map(decode, variant["results"]), theirs.results)):
        assert ours is not None
        error = theirs.result_errors.get(i, 0)
        if ours.shape != peer.shape or not is_close(ours, peer, row["elementwise"], error):
            return contrast(f"result {i}", ours, peer)
    return None


def gradient_fault(variant: Json, theirs: Outcome) -> str | None:
    for i, (data, peer) in enumerate(zip(variant["results"], theirs.results)):
        if peer.requires_grad and not data["requires_grad"]:
            return f"result {i} takes no gradient; PyTorch's does"
    for i, (ours, slope) in enumerate(zip(map(decode, variant["gradients"]), theirs.gradients)):
        # PyTorch has no derivative for some inputs, such as a loss's class weights.
        if slope is None:
            continue
        ours = torch.zeros_like(slope) if ours is None else ours
        if not is_close(ours, slope, peer_error=theirs.gradient_errors.get(i, 0)):
            return contrast(f"gradient {i}", ours, slope)
    return None


@dataclass
class Verdict:
    # What the variant counts as, if it has no fault.
    tally: str
    fault: str | None = None
    in_gradient: bool = False


def judge(row: Json, variant: Json, call: Any) -> Verdict:
    theirs = run_peer(call, variant)
    if variant["refusal"] is not None:
        refused = theirs.refusal is not None
        return Verdict("refused by both", None if refused else f"only Weft: {variant['refusal']}")
    half = any(getattr(torch, x["dtype"]) in HALF for x in variant["inputs"])
    if theirs.refusal is not None:
        if not NO_KERNEL.search(theirs.refusal):
            return Verdict("", f"only PyTorch: {theirs.refusal}")
        if not half:
            return Verdict("without a kernel in PyTorch")
    elif fault := type_fault(variant, theirs):
        return Verdict("", fault)
    if row["random"]:
        return Verdict("random, agree in type")

    def against(peer: Outcome) -> Verdict:
        if fault := value_fault(row, variant, peer):
            return Verdict("", fault)
        tally = "agree" if peer.has_derivative else "agree, without a derivative in PyTorch"
        return Verdict(tally, gradient_fault(variant, peer), in_gradient=True)

    verdict = against(theirs) if theirs.refusal is None else Verdict("", theirs.refusal)
    if verdict.fault and (half or variant["hard"]):
        # PyTorch rounds at each step of some ops. To be near the exact answer is as good.
        exact = run_peer(call, variant, widen=True)
        if exact.refusal is None:
            if variant["hard"]:
                exact.result_errors = errors(theirs.results, exact.results)
                exact.gradient_errors = errors(theirs.gradients, exact.gradients)
            return against(exact)
    return verdict


def check_row(row: Json, variants: Sequence[Json], call: Any, tally: Counter[str]) -> list[str]:
    """The row's faults."""
    faults = []
    unused = {reason for _, reason in row["marks"]}
    for variant in variants:
        verdict = judge(row, variant, call)
        excuses = {
            reason
            for (tags, reason), marked in zip(row["marks"], variant["marked"])
            if marked or (verdict.in_gradient and "gradient" in tags.split())
        }
        if verdict.fault is None:
            tally[verdict.tally] += 1
        elif excuses:
            tally["differ as marked"] += 1
            unused -= excuses
        else:
            faults.append(f"{variant['name']}\n      {verdict.fault}")
    return faults + [f"{row['place']}: nothing differs in this way: {reason}" for reason in unused]


def summary(tally: Counter[str]) -> str:
    return "; ".join(f"{count} {what}" for what, count in tally.most_common())


def check(run: Run) -> Iterator[Row]:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    names = peer_names()
    where = run.device if run.options.compiled or run.device != "cpu" else "interpreter"
    topics: dict[str, dict[int, Json]] = defaultdict(dict)
    for number, row in enumerate(map(json.loads, run.worker("ops", "rows").splitlines())):
        wanted = any(re.fullmatch(run.options.only, row[key]) for key in ("topic", "op"))
        if wanted and row["python"]:
            topics[row["topic"]][number] = row

    total: Counter[str] = Counter()
    for topic, rows in topics.items():
        variants = defaultdict(list)
        for variant in map(json.loads, run.worker("ops", where, *rows).splitlines()):
            variants[variant["row"]].append(variant)
        tally: Counter[str] = Counter()
        failed = 0
        for number, row in rows.items():
            call = eval(compile(f"lambda x: ({row['python']})", row["place"], "eval"), names)
            faults = check_row(row, variants[number], call, tally)
            failed += len(faults)
            for fault in faults[:MAX_SHOWN]:
                print(f"  {fault}")
            if rest := faults[MAX_SHOWN:]:
                print(f"      and: {', '.join(re.split('[,:] ', fault)[2] for fault in rest)}")
        total += tally
        yield Row(f"{topic}: {len(rows)} rows", failed, 0, f"{sum(tally.values())} variants")
    ops = {row["op"] for rows in topics.values() for row in rows.values()}
    yield Row(f"{len(ops)} ops, on {where}", not ops, 0, summary(total) or "no row was chosen")
