"""The docs' tables. Each is made from what one run's `--json` wrote, and needs no PyTorch."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from llm.cases import LLAMA_CPP, PYTORCH, RACES, precision_in_words
from products.cases import CASES as PRODUCTS
from ratios import describe
from steps.case import BEST_PEER
from steps.peers import WEFT
from steps.report import format_ms

Report = dict[str, Any]
# A table's row: its cells by their headings.
Row = dict[str, str]
Table = Callable[[Report], list[Row]]

_SLOWEST_OPS = 6


def _ratio(
    value: float, least: float | None = None, interval: Sequence[float] | None = None
) -> str:
    return describe(value, interval) + (" ❌" if least and value < least else "")


def _time_and_ratio(ours: float, theirs: float, least: float) -> str:
    return f"{format_ms(ours)}, {_ratio(theirs / ours, least)}"


def _mib(size: float) -> str:
    return f"{size / 2**20:,.0f}"


def _grid(corner: str, cells: Iterable[tuple[str, str, str]]) -> list[Row]:
    """Arranges cells, each of which comes after the names of its row and its column."""
    rows: dict[str, Row] = {}
    for row, column, cell in cells:
        rows.setdefault(row, {corner: row})[column] = cell
    return list(rows.values())


def _grid_of_times(
    report: Report, corner: str, times: Iterable[tuple[str, str, float, float]]
) -> list[Row]:
    """Weft's time and a peer's over it for each row and column, and then their geometric mean."""
    times, target = list(times), report["target"]
    cells = [(row, column, _time_and_ratio(a, b, target["each"])) for row, column, a, b in times]
    mean = statistics.geometric_mean(theirs / ours for _, _, ours, theirs in times)
    last = ("Geometric mean of all", times[0][1], _ratio(mean, target.get("geometric_mean")))
    return _grid(corner, [*cells, last])


def _summary(report: Report) -> list[Row]:
    rows = []
    for group in report["groups"]:
        least_mean, least = group["target"].get("geometric_mean"), group["target"].get("each")
        rows.append(
            {
                "Work": group["name"],
                "Geometric mean": _ratio(**group["geometric_mean"], least=least_mean),
                "Lowest": _ratio(**group["lowest"], least=least),
                "Targets": ", ".join(f"{x:g}" if x else "-" for x in (least_mean, least)),
            }
        )
    return rows


def _cases(report: Report) -> list[Row]:
    def row(case: dict[str, Any], peer: str) -> Row:
        share = case["sides"][WEFT]["bandwidth_share"]
        return {
            "Case": case["name"],
            "Weft, ms": format_ms(case["sides"][WEFT]["mean_ms"]),
            "Best peer": peer,
            "Its ms": format_ms(case["sides"][peer]["mean_ms"]),
            "Ratio": _ratio(case["ratios"][BEST_PEER], interval=case["intervals"][BEST_PEER]),
            **({"Weft's share of the bandwidth": f"{share:.0%}"} if share else {}),
        }

    return [row(case, peer) for case in report["cases"] if (peer := case["best_peer"])]


def _peers(report: Report) -> list[Row]:
    return [
        {
            "Case": case["name"],
            f"{WEFT}, ms": format_ms(case["sides"][WEFT]["mean_ms"]),
            **{n: format_ms(side["mean_ms"]) for n, side in case["sides"].items() if n != WEFT},
            **dict.fromkeys(case["left_out"], "left out"),
        }
        for case in report["cases"]
    ]


def _memory(report: Report) -> list[Row]:
    def row(case: dict[str, Any], peer: str) -> Row:
        ours, theirs = (case["sides"][side]["memory_bytes"]["net"] for side in (WEFT, peer))
        return {
            "Case": case["name"],
            "Weft, MiB": _mib(ours),
            "Leanest PyTorch": peer,
            "Its MiB": _mib(theirs),
            "Share": f"{ours / theirs:.2f}",
        }

    return [row(case, peer) for case in report["cases"] if (peer := case["leanest_pytorch"])]


def _first_step(report: Report) -> list[Row]:
    return [
        {
            "Case": case["name"],
            **{f"Extra s, {state} cache": f"{seconds:.2f}" for state, seconds in extra.items()},
        }
        for case in report["cases"]
        if (extra := case["first_step_extra_s"])
    ]


def _startup(report: Report) -> list[Row]:
    def extra(run: dict[str, float]) -> float:
        return run["first_s"] - run["steady_s"]

    cells = []
    for case in report["cases"]:
        batch = f"batch {case['input_shape'][0]}"
        for side, states in case["sides"].items():
            for state, runs in states.items():
                median = sorted(runs, key=extra)[len(runs) // 2]
                cell = f"{extra(median):.2f}"
                if side == WEFT:
                    cell += " ❌" if extra(median) > report["limits_s"][state] else ""
                    cell += f" (system {median['system_s']:.2f})"
                cells.append((f"{side}, {batch}", f"Extra s, {state} cache", cell))
        if seconds := case["nvrtc_s"]:
            cells.append((f"NVRTC for sm_90, {batch}", "Extra s, empty cache", f"{seconds:.2f}"))
    return _grid("Compiler", cells)


def _onnx(report: Report) -> list[Row]:
    times = []
    for name, case in report["cases"].items():
        model, _, exporter = name.partition("-")
        medians = case["median_ms"]
        times.append((model, exporter or "published", medians[WEFT], medians["ONNX Runtime"]))
    times.sort(key=lambda each: each[1] == "published")
    return _grid_of_times(report, "Model", times)


def _products(report: Report) -> list[Row]:
    def row(name: str, ours: float, theirs: float) -> Row:
        case = PRODUCTS[name]
        shapes = ("\N{MULTIPLICATION SIGN}".join(map(str, shape)) for shape in (case.a, case.b))
        return {
            "Case": f"`{name}`{'' if case.gradients else ', forward'}",
            "Operands": ", ".join(shapes),
            "Weft's ms, ratio": _time_and_ratio(ours, theirs, report["target"]["each"]),
        }

    return [
        row(name, case[WEFT]["median_ms"], case[PYTORCH]["median_ms"])
        for name, case in report["cases"].items()
    ]


def _attention(report: Report) -> list[Row]:
    times = []
    for name, case in report["cases"].items():
        shape, dtype = name.split()
        times.append((f"`{shape}`", dtype, case[WEFT]["median_ms"], case[PYTORCH]["median_ms"]))
    growth = {"Case": "Memory at ten times the length"}
    for dtype, peaks in report["peak_bytes"].items():
        short, long = peaks.values()
        growth[dtype] = f"{long / short:.1f} times"
    return [*_grid_of_times(report, "Case", times), growth]


def _recurrent(report: Report) -> list[Row]:
    times = []
    for name, case in report["cases"].items():
        column, _, shape = name.rpartition(" ")
        medians = case["median_ms"]
        times.append((shape.replace("x", ", "), column, medians["layer"], medians[PYTORCH]))
    return _grid_of_times(report, "Steps, batch, input, hidden", times)


def _sizes(report: Report) -> list[Row]:
    def row(case: dict[str, Any]) -> Row:
        ours = case["sides"][WEFT]
        new = statistics.median(probe["new_ms"] / probe["fixed_ms"] for probe in case["probes"])
        return {
            "Case": f"`{case['name']}`",
            "Weft, ms": format_ms(ours["mean_ms"]),
            **{f"Over `{peer}`": _ratio(ratio) for peer, ratio in case["ratios"].items()},
            "A new size over a fixed one": f"{new:.2f}",
            "Programs": str(ours["programs"]),
        }

    return [row(case) for case in report["cases"]]


def _llm(report: Report) -> list[Row]:
    cells = []
    for case in report["cases"]:
        if "ratio" in case:
            name, precision = case["case"], case["precision"]
            race = RACES[name]
            ours, theirs = (statistics.median(case["ms"][side]) for side in (WEFT, race.peer))
            cell = _time_and_ratio(ours, theirs, race.targets[precision])
            cells.append((precision_in_words(precision), f"`{name}`", cell))
    return _grid("Weights", cells)


def _llm_costs(report: Report) -> list[Row]:
    cells = []
    for case in report["cases"]:
        if case["case"] == "lora" and "ratio" in case:
            cell = " / ".join(_mib(case["peak"][side]) for side in (WEFT, PYTORCH))
            cells.append((case["precision"], "LoRA's peak MiB, Weft / PyTorch", cell))
        elif case["case"] == "perplexity":
            sides = [case["sides"][side] for side in (WEFT, LLAMA_CPP)]
            for precision in filter(str.isdigit, sides[0]):
                cell = " / ".join(f"{side[precision]['rise']:.2%}" for side in sides)
                cells.append((precision, "Rise in perplexity, Weft / llama.cpp", cell))
        elif case["case"] == "loading":
            for precision, peak in case["peak"].items():
                cell = f"{peak / case['file_bytes']:.2f}"
                cells.append((precision, "Loading's peak over the file's size", cell))
    return _grid("Weights", ((precision_in_words(p), column, cell) for p, column, cell in cells))


def _op_ratio(case: dict[str, Any], mode: str) -> float:
    return float(case["ms"][PYTORCH] / case["ms"][mode])


def _ops(report: Report) -> list[Row]:
    def row(size: str, mode: str) -> Row:
        ratios = [_op_ratio(case, mode) for case in report["cases"] if case["size"] == size]
        found = report[f"{size} {mode}"]
        return {
            "Cases": f"{len(ratios)} {size}, {mode}",
            "Geometric mean": _ratio(found["geometric_mean"]),
            "Median": _ratio(statistics.median(ratios)),
            "Below the target": f"{found['slow']}{' ❌' if found['slow'] else ''}",
            "Below 0.5": str(sum(ratio < 0.5 for ratio in ratios)),
        }

    sizes = sorted({case["size"] for case in report["cases"]})
    return [row(size, mode) for size in sizes for mode in ("eager", "jitted")]


def _slowest_ops(report: Report) -> list[Row]:
    """A case counts by its better mode, since noise seldom slows both."""

    def better(case: dict[str, Any]) -> float:
        return max(_op_ratio(case, "eager"), _op_ratio(case, "jitted"))

    rows: dict[str, Row] = {}
    for case in sorted(report["cases"], key=better):
        gradients = ", with gradients" if case["case"].endswith(" +g") else ""
        row = {"Slowest ops": f"`{case['op']}`, {case['size']}{gradients}"}
        row |= {mode.title(): _ratio(_op_ratio(case, mode)) for mode in ("eager", "jitted")}
        rows.setdefault(case["op"], row)
    return list(rows.values())[:_SLOWEST_OPS]


def _dataloader(report: Report) -> list[Row]:
    return [
        {
            "Workers": str(case["workers"]),
            "Weft, images a second": f"{case['sides'][WEFT]['images_per_second']:,.0f}",
            "Ratio": _ratio(case["ratio"], report["threshold"]),
        }
        for case in report["cases"]
    ]


def _overhead(report: Report) -> list[Row]:
    return _grid(
        "Case",
        (
            (f"`{name}`", f"{side}, µs an op", f"{timing['median_us']:.2f}")
            for name, sides in report["cases"].items()
            for side, timing in sides.items()
        ),
    )


# These take a run of any step benchmark.
STEP_TABLES: dict[str, Table] = {
    "summary": _summary,
    "cases": _cases,
    "peers": _peers,
    "memory": _memory,
    "first-step": _first_step,
}

# These take a run of the suite that their names start with.
SUITE_TABLES: dict[str, Table] = {
    "attention": _attention,
    "dataloader": _dataloader,
    "llm": _llm,
    "llm-costs": _llm_costs,
    "onnx": _onnx,
    "ops": _ops,
    "ops-slowest": _slowest_ops,
    "overhead": _overhead,
    "products": _products,
    "recurrent": _recurrent,
    "sizes": _sizes,
    "startup": _startup,
}
