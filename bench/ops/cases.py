"""The cases that a seed draws from the table of samples. This needs no PyTorch.

`python -m ops.cases WORKER` fails if an op of the table has neither cases nor a reason.
"""

from __future__ import annotations

import json
import math
import random
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from ops.scaling import ELEMENTWISE, PRIMITIVE_PREFIX, SHAPES, UNTIMED, VIEWS

Row = dict[str, Any]

DTYPES = ["float32", "float64", "bfloat16"]
SMALL = 256
LARGE = 2_000_000


@dataclass(frozen=True)
class Input:
    shape: list[int]
    # Its dimensions as they lie in memory, outermost first.
    order: list[int]
    dtype: str
    low: float
    high: float
    # "", or the mark of scaling.py.
    mark: str

    def __str__(self) -> str:
        stored = "" if self.order == sorted(self.order) else "T" if self.order[0] else "L"
        return ("x".join(map(str, self.shape)) or "1") + stored


@dataclass(frozen=True)
class Case:
    row: Row
    dtype: str
    inputs: list[Input]
    is_small: bool

    @property
    def is_view(self) -> bool:
        return self.row["op"] in VIEWS

    def __str__(self) -> str:
        return f"{self.row['label']} {self.dtype} {' '.join(map(str, self.inputs))}"


def read_rows(worker: str) -> list[Row]:
    lines = subprocess.run([worker, "rows"], check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return [{**json.loads(line), "number": number} for number, line in enumerate(lines)]


def timed_rows(rows: list[Row]) -> tuple[list[Row], list[str]]:
    """Each op's rows of calls.cpp, or else its first sample; and what is wrong with scaling.py."""
    by_op: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if not row["op"].startswith(PRIMITIVE_PREFIX):
            by_op[row["op"]].append(row)
    faults = [f"scaling.py names {op}, which is no op" for op in {*SHAPES, *UNTIMED} - {*by_op}]
    timed = []
    for op, all_rows in sorted(by_op.items()):
        if op in UNTIMED:
            continue
        usable = [row for row in all_rows if row["python"] and not row["refused"]]
        usable = [row for row in usable if op in SHAPES or row["elementwise"]]
        chosen = [row for row in usable if row["topic"].startswith("timed_")] or usable[:1]
        counts = {len(pattern.split()) for pattern in SHAPES.get(op, "").split("|")}
        if not chosen:
            faults.append(f"{op} needs shapes, or a reason to have none, in bench/ops/scaling.py")
        elif op in SHAPES and any({len(row["inputs"])} != counts for row in chosen):
            faults.append(f"{op}: its shapes in bench/ops/scaling.py do not fit its row's inputs")
        else:
            for number, row in enumerate(chosen, 1):
                timed.append({**row, "label": op if len(chosen) == 1 else f"{op}#{number}"})
    return timed, faults


def _sizes(dice: random.Random, elements: int, growth: int) -> dict[str, int]:
    """`growth` multiplies one size of each family, and so the work of an op."""
    small = elements <= SMALL

    def between(low: float, high: float) -> int:
        size = round(math.exp(dice.uniform(math.log(low), math.log(high))))
        return size if dice.random() < 0.5 else max(size // 8 * 8, min(size, 8))

    few = 16 if small else dice.choice([between(4, 32), between(64, 2048)])
    many = elements // few * growth
    r, c = dice.choice([(few, many), (many, few)])

    channels = 4 if small else 4 * between(2, 64)
    height, width = (8, 8) if small else (2 * between(7, 64), 2 * between(7, 64))
    side = max(4, round((height * width) ** (1 / 3)))
    images = max(1, elements // (channels * height * width)) * growth

    m, k, n = (8, 8, 8) if small else (between(16, 256), between(16, 128), between(16, 256))
    rows, inner, columns = (16, 16, 16) if small else (between(128, 1024) for _ in range(3))
    sizes = {"r": r, "c": c, "e": r * c, "h": (c + 1) // 2, "s": math.isqrt(r * c)}
    sizes |= {"N": images, "C": channels, "H": height, "W": width, "L": height * width}
    sizes |= {"D": side, "Y": side, "X": side, "K": 9 * channels}
    sizes |= {"b": max(1, elements // (m * max(m, k, n))) * growth, "m": m, "k": k, "n": n}
    sizes |= {"M": rows * growth, "I": inner, "J": columns}
    order = 4 if small else between(4, 48)
    sizes |= {"q": r * c // 20, "i": order, "a": max(1, elements // (8 * order**2)) * growth}
    sizes |= {"u": max(1, n // 4)}
    return sizes | {str(digit): digit for digit in range(1, 10)}


def _input(word: str, sample: Row, dtype: str, sizes: dict[str, int], turned: bool) -> Input:
    parts = re.fullmatch(r"-?(\w*)([<!^]?)(\w?)", word)
    assert parts, word
    letters, mark, bound = parts.groups()
    order = list(range(len(letters)))
    if turned and letters.startswith("NC"):
        order = [0, *order[2:], 1]
    elif turned and len(letters) == 2:
        order.reverse()
    low, high = (0, sizes[bound] - 1) if bound else (sample["low"], sample["high"])
    if sample["dtype"] == "float64":
        low, high = (low, high) if low < high else (low / 2, low * 2 or 1)
    else:
        dtype = sample["dtype"]
    return Input([sizes[letter] for letter in letters], order, dtype, low, high, mark)


def draw_case(row: Row, seed: str, elements: int, dtypes: list[str], growth: int = 1) -> Case:
    """It depends on no other op, so a run of some ops repeats their cases of a whole run."""
    dice = random.Random(f"{seed} {row['label']}")
    small = elements <= SMALL
    count = len(row["inputs"])
    if row["op"] in SHAPES:
        words = dice.choice(SHAPES[row["op"]].split("|")).split()
    else:
        words = dice.choice(ELEMENTWISE).split() if count > 1 and not small else ["rc"]
        words += words[:1] * count
    sizes = _sizes(dice, elements, growth)
    turned = dice.random() < 0.35 and not small
    dtype = dice.choices(dtypes, [2 if name == "float32" else 1 for name in dtypes])[0]
    dtype = dtypes[0] if small else dtype
    inputs = [_input(*each, dtype, sizes, turned) for each in zip(words, row["inputs"])]
    return Case(row, dtype, inputs, small)


if __name__ == "__main__":
    sys.exit("\n".join(timed_rows(read_rows(sys.argv[1]))[1]) or 0)
