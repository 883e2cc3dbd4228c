"""Optimizers, schedules, clipping, the gradient scaler and autocast, over whole runs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.optim import lr_scheduler as lr

from harness import Row, Run, distance

State = dict[str, torch.Tensor]
Options = dict[str, float]

STEPS = 20
EPOCHS = 50
# The parameters, in their two groups.
WEIGHTS = {"conv.weight": (4, 2, 3, 3), "head.weight": (5, 16)}
BIASES = {"conv.bias": (4,), "head.bias": (5,), "shift": (5,)}


def forward(net: State, x: torch.Tensor, shifted: bool) -> torch.Tensor:
    features = nn.functional.conv2d(x, net["conv.weight"], net["conv.bias"]).tanh().flatten(1)
    logits = nn.functional.linear(features, net["head.weight"], net["head.bias"])
    return logits + net["shift"] if shifted else logits


@dataclass
class Case:
    """A run with two groups, in which `shift` has a gradient in only every third step."""

    what: str
    optimizer: str
    weights: Options
    biases: Options
    # Any of max_norm with norm_type, clip_value, and scale.
    use: Options = field(default_factory=dict)
    # What the loss is multiplied by in some steps, to make them overflow.
    factors: dict[int, float] = field(default_factory=dict)
    dtype: torch.dtype = torch.float64
    autocast: torch.dtype | None = None

    @property
    def bound(self) -> float:
        if self.autocast:
            return 4 * float(torch.finfo(self.autocast).eps)
        return 1e-12 if self.dtype == torch.float64 else 1e-5


MOMENTUM = {"lr": 0.1, "momentum": 0.9}
RATE = {"lr": 0.01}
SINGLE = torch.float32
CASES = [
    Case("SGD", "SGD", {"lr": 0.1, "weight_decay": 0.01}, {"lr": 0.02, "maximize": True}),
    Case("SGD, momentum", "SGD", {**MOMENTUM, "nesterov": True}, {**MOMENTUM, "dampening": 0.3}),
    Case("SGD, float32", "SGD", {**MOMENTUM, "weight_decay": 0.01}, MOMENTUM, dtype=SINGLE),
    Case("Adam", "Adam", {**RATE, "weight_decay": 0.1}, {"beta1": 0.5, "beta2": 0.8, "eps": 1e-3}),
    Case("Adam, flags", "Adam", {**RATE, "amsgrad": True, "beta2": 0.6}, {"maximize": True}),
    Case("Adam, float32", "Adam", RATE, RATE, dtype=SINGLE),
    Case("AdamW", "AdamW", RATE, {"weight_decay": 0.5, "amsgrad": True, "maximize": True}),
    Case("AdamW, float32", "AdamW", RATE, {**RATE, "weight_decay": 0}, dtype=SINGLE),
    Case("RMSprop", "RMSprop", {**RATE, "weight_decay": 0.1}, {"alpha": 0.8, "maximize": True}),
    Case("RMSprop, centred", "RMSprop", {**RATE, "centered": True}, {**RATE, "momentum": 0.7}),
    Case("clip 2-norm", "SGD", MOMENTUM, MOMENTUM, {"max_norm": 0.6, "norm_type": 2}),
    Case("clip 1.5-norm", "SGD", MOMENTUM, MOMENTUM, {"max_norm": 1, "norm_type": 1.5}),
    Case("clip largest", "SGD", MOMENTUM, MOMENTUM, {"max_norm": 0.2, "norm_type": math.inf}),
    Case("clip values", "SGD", MOMENTUM, MOMENTUM, {"clip_value": 0.05}),
    Case(
        "scaler, overflows",
        "AdamW",
        RATE,
        RATE,
        {"scale": 1024, "clip_value": 0.1},
        {0: math.inf, 7: math.nan, 8: 1e38, 13: math.inf},
        SINGLE,
    ),
    Case("bfloat16", "SGD", MOMENTUM, MOMENTUM, dtype=SINGLE, autocast=torch.bfloat16),
    Case(
        "float16, scaler",
        "SGD",
        MOMENTUM,
        MOMENTUM,
        {"scale": 4096},
        # Well past float16's range. Near its edge the two disagree, since PyTorch's convolution on
        # the CPU keeps its partial sums in float16.
        {0: 1e3, 5: 1e3, 6: 1e3, 14: 1e3},
        SINGLE,
        torch.float16,
    ),
]


def as_group(parameters: list[torch.Tensor], options: Options) -> dict[str, Any]:
    betas = (options.get("beta1", 0.9), options.get("beta2", 0.999))
    return {"params": parameters, "betas": betas, **options}


def train(case: Case, data: State) -> State:
    net = {name: data[name].clone().requires_grad_() for name in [*WEIGHTS, *BIASES]}
    optimizer = getattr(torch.optim, case.optimizer)(
        [
            as_group([net[name] for name in WEIGHTS], case.weights),
            as_group([net[name] for name in BIASES], case.biases),
        ]
    )
    use = case.use
    scaler = torch.amp.GradScaler(
        "cpu", use.get("scale", 1), growth_interval=3, enabled="scale" in use
    )
    series: dict[str, list[float]] = {"losses": [], "scales": []}
    for i in range(STEPS):
        optimizer.zero_grad()
        with torch.autocast("cpu", case.autocast, enabled=case.autocast is not None):
            logits = forward(net, data["images"][i], i % 3 == 1)
            loss = nn.functional.cross_entropy(logits, data["labels"][i])
        series["losses"].append(loss.item())
        torch.autograd.backward(scaler.scale(loss * data["factors"][i]))
        scaler.unscale_(optimizer)
        if "max_norm" in use:
            norm = nn.utils.clip_grad_norm_(net.values(), use["max_norm"], use["norm_type"])
            series.setdefault("norms", []).append(norm.item())
        if "clip_value" in use:
            nn.utils.clip_grad_value_(net.values(), use["clip_value"])
        scaler.step(optimizer)
        scaler.update()
        series["scales"].append(scaler.get_scale())

    result = {name: torch.tensor(values, dtype=torch.float64) for name, values in series.items()}
    states = sorted(optimizer.state_dict()["state"].items())
    if case.optimizer != "SGD":
        result["step"] = torch.stack([state["step"] for _, state in states])
    for index, state in states:
        result |= {f"state.{index}.{key}": state[key] for key in state if key != "step"}
    return result | net


def compare(run: Run, case: Case) -> Iterator[Row]:
    torch.manual_seed(0)
    data = {
        "images": torch.randn(STEPS, 8, 2, 4, 4, dtype=case.dtype),
        "labels": torch.randint(5, (STEPS, 8)),
        "factors": torch.tensor([case.factors.get(i, 1) for i in range(STEPS)], dtype=case.dtype),
    }
    for name, shape in [*WEIGHTS.items(), *BIASES.items()]:
        data[name] = torch.randn(shape, dtype=case.dtype) / 4
    theirs = train(case, data)
    skipped = int((torch.diff(theirs["scales"]) < 0).sum())
    skipped += int(theirs["scales"][0] < case.use.get("scale", 1))

    settings = {"optimizer": case.optimizer, "autocast": str(case.autocast)}
    for part in ("weights", "biases", "use"):
        settings |= {f"{part}.{key}": str(float(x)) for key, x in getattr(case, part).items()}
    for mode in ("eager", "jitted"):
        save_file(data, run.folder / "input", settings | {"mode": mode})
        run.worker("training", run.device, run.folder / "input", run.folder / "result")
        ours = load_file(run.folder / "result")
        errors = {name: distance(ours[name], value) for name, value in theirs.items()}
        # The scale is compared exactly, whatever the precision.
        errors["scales"] = math.inf if errors["scales"] else 0
        worst = max(errors, key=errors.__getitem__)
        note = f"worst: {worst}" + (f"; {skipped} steps skipped" if skipped else "")
        yield Row(f"{STEPS} steps, {case.what}, {mode}", errors[worst], case.bound, note)


SCHEDULES: dict[str, Callable[[torch.optim.Optimizer], list[Any]]] = {
    "step": lambda o: [lr.StepLR(o, 7, 0.5)],
    "multi-step": lambda o: [lr.MultiStepLR(o, [0, 5, 5, 30])],
    "exponential": lambda o: [lr.ExponentialLR(o, 0.9)],
    "constant": lambda o: [lr.ConstantLR(o)],
    "linear": lambda o: [lr.LinearLR(o, end_factor=0.8, total_iters=20)],
    "polynomial": lambda o: [lr.PolynomialLR(o, 40, 0.9)],
    "cosine": lambda o: [lr.CosineAnnealingLR(o, 13, 0.001)],
    "restarts": lambda o: [lr.CosineAnnealingWarmRestarts(o, 9)],
    "longer restarts": lambda o: [lr.CosineAnnealingWarmRestarts(o, 4, 2, 0.001)],
    "one cycle": lambda o: [lr.OneCycleLR(o, [1, 0.5], 50)],
    "three phases": lambda o: [
        lr.OneCycleLR(o, 1, 55, pct_start=0.25, anneal_strategy="linear", three_phase=True)
    ],
    "lambda": lambda o: [lr.LambdaLR(o, lambda epoch: 1 / math.sqrt(epoch + 1))],
    "warm-up, cosine": lambda o: [
        lr.SequentialLR(
            o, [lr.LinearLR(o, 0.01, total_iters=10), lr.CosineAnnealingLR(o, 40)], [10]
        )
    ],
    "three in turn": lambda o: [
        lr.SequentialLR(
            o,
            [lr.ConstantLR(o), lr.ExponentialLR(o, 0.9), lr.CosineAnnealingWarmRestarts(o, 7)],
            [3, 20],
        )
    ],
    "two at once": lambda o: [lr.ExponentialLR(o, 0.95), lr.StepLR(o, 10)],
    "plateau": lambda o: [lr.ReduceLROnPlateau(o, "min", 0.5, 3, cooldown=2, min_lr=0.002)],
    "plateau, max": lambda o: [lr.ReduceLROnPlateau(o, "max", 0.1, 4, 0.1, "abs")],
}


def follow(name: str) -> torch.Tensor:
    """Both groups' rates, and the momentum, in each epoch."""
    groups: list[dict[str, Any]] = [{"params": torch.zeros(1), "lr": rate} for rate in (0.1, 0.03)]
    optimizer = torch.optim.SGD(groups, momentum=0.9)
    schedulers = SCHEDULES[name](optimizer)
    values = []
    for epoch in range(EPOCHS):
        first, second = optimizer.param_groups
        values += [first["lr"], second["lr"], first["momentum"]]
        optimizer.step()
        for scheduler in schedulers:
            on_plateau = isinstance(scheduler, lr.ReduceLROnPlateau)
            scheduler.step(*[2 + math.cos(epoch / 4)] * on_plateau)
    return torch.tensor(values, dtype=torch.float64)


def descend(search: str | None) -> torch.Tensor:
    """What the lbfgs worker gives."""
    head = torch.linspace(-1, 1, 4, dtype=torch.float64).requires_grad_()
    tail = torch.zeros(2, 1, dtype=torch.float64).requires_grad_()
    optimizer: Any = torch.optim.LBFGS(
        [head, tail], 1 if search else 0.2, 6, history_size=5, line_search_fn=search
    )

    def closure() -> torch.Tensor:
        optimizer.zero_grad()
        x = torch.cat([head, tail.flatten()])
        loss = ((1 - x[:-1]).square() + (x[1:] - x[:-1].square()).square() * 100).sum()
        torch.autograd.backward(loss)
        return loss

    losses = torch.stack([optimizer.step(closure) for _ in range(4)])
    return torch.cat([losses, head, tail.flatten()]).detach()


def check(run: Run) -> Iterator[Row]:
    run.worker("schedules", run.folder / "result")
    ours = load_file(run.folder / "result")
    for name in SCHEDULES:
        error = (ours[name] - follow(name)).abs().max().item()
        yield Row(f"{EPOCHS} epochs, {name}", error, 1e-14, "largest difference")
    run.worker("lbfgs", run.device, run.folder / "descents")
    for name, found in load_file(run.folder / "descents").items():
        error = (found / descend(None if name == "none" else name) - 1).abs().max().item()
        yield Row(f"L-BFGS, line search {name}", error, 1e-9, "largest relative difference")
    for case in CASES:
        yield from compare(run, case)
