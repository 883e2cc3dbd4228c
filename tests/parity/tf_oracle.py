"""TensorFlow's side of tf_pools_part.py: `tf_oracle.py CALLS.json INPUTS.npz RESULTS.npz`.

Each call is traced, since only then does TensorFlow refuse every window that is larger than its
input. Those in 3D go through XLA: TensorFlow's plain CPU kernels shift SAME windows whose stride
exceeds their size, although their gradients do not. What the kernels lack is made from the rest:

  channels first, no batch   a transpose, and a batch of one
  explicit padding           for a maximum in 3D, tf.pad with -inf; for an average, the pool of the
                             zero-padded input over that of padded ones. The 2D maximum, which has
                             such padding, says which amounts are refused.
  SAME_LOWER                 explicit padding that gives SAME's own shape, with an odd cell before
"""

from __future__ import annotations

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf


def pool_with_margins(
    kind: str, x: Any, window: list[int], strides: list[int], margins: Any
) -> Any:
    rank, whole = len(window), [[0, 0], *margins, [0, 0]]
    if kind == "max" and rank < 3:
        return getattr(tf.nn, f"max_pool{rank}d")(x, window, strides, whole)
    pool = getattr(tf.nn, f"{kind}_pool{rank}d")
    if kind == "max":
        return pool(tf.pad(x, whole, constant_values=-np.inf), window, strides, "VALID")
    sums, counts = (pool(tf.pad(t, whole), window, strides, "VALID") for t in (x, tf.ones_like(x)))
    return sums / counts


def pool_channels_last(call: dict[str, Any], x: Any) -> Any:
    kind, window = call["kind"], call["pool_size"]
    strides = call["strides"] or window
    pool = getattr(tf.nn, f"{kind}_pool{len(window)}d")
    if call["padding"] in ("VALID", "SAME"):
        return pool(x, window, strides, call["padding"])
    margins = [[*pair] for pair in zip(call["padding_before"], call["padding_after"])]
    if call["padding"] == "SAME_LOWER":
        counts = pool(x, window, strides, "SAME").shape[1:-1]
        spans = zip(counts, strides, window, x.shape[1:-1])
        totals = [
            max((count - 1) * stride + cells - size, 0) for count, stride, cells, size in spans
        ]
        margins = [[total - total // 2, total // 2] for total in totals]
    with tf.init_scope():
        for cells, margin in zip(window, margins):
            tf.nn.max_pool2d(tf.ones([1, 9, 1, 1]), [cells, 1], 1, [[0, 0], margin, [0, 0], [0, 0]])
    return pool_with_margins(kind, x, window, strides, margins)


def forward_and_backward(call: dict[str, Any], x: Any) -> tuple[Any, Any]:
    rank = len(call["pool_size"])
    batched, moved = len(x.shape) == rank + 2, not call["channels_last"]
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x if batched else x[None]
        y = pool_channels_last(call, tf.transpose(y, [0, *range(2, rank + 2), 1]) if moved else y)
        y = tf.transpose(y, [0, rank + 1, *range(1, rank + 1)]) if moved else y
        y = y if batched else y[0]
    weights = tf.reshape(tf.range(tf.size(y)) % 7 + 1, tf.shape(y))
    return y, tape.gradient(y, x, tf.cast(weights, y.dtype))


def main(calls: str, inputs: str, results: str) -> None:
    tf.get_logger().setLevel("ERROR")
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    arrays = np.load(inputs)
    given = {}
    for number, call in enumerate(json.loads(Path(calls).read_text())):
        step = partial(forward_and_backward, call)
        traced = tf.function(step, autograph=False, jit_compile=len(call["pool_size"]) == 3)
        try:
            y, gradient = traced(tf.constant(arrays[f"arr_{number}"]))
        except (ValueError, tf.errors.InvalidArgumentError):
            continue
        given[f"{number}.value"], given[f"{number}.gradient"] = y.numpy(), gradient.numpy()
    np.savez(results, **given)
    print(tf.__version__)


if __name__ == "__main__":
    main(*sys.argv[1:])
