"""Times each layer of a model on one shard and one core, as a training step runs it."""

from typing import Any

import numpy as np

import fnnet as fn
from fnnet.core.checks import at_least
from fnnet.core.shapes import Array, Shape, map_arrays
from fnnet.core.walk import Layer
from fnnet.execution.shards import for_training
from fnnet.execution.threads import parallel_map
from pipelines.benchmarks.timing import seconds
from pipelines.text import table


def time_layers(model: fn.Op, shape: Shape, batch_size: int = 128) -> list[dict[str, Any]]:
    """A row for each layer. GFLOP/s counts the textbook algorithm's work, so Winograd can pass the processor's peak."""
    at_least(1, batch_size=batch_size)
    key, images, rows = fn.key(0), for_training((batch_size, *shape))[0].stop, []
    summary, before = iter(fn.summarize(model, shape)), 0

    def visit(layer: Layer, x: Array) -> Array:
        nonlocal before
        op, row = layer.op, next(summary)
        out, cache = op.forward(layer.params, x, key=key)
        backward, dout = op.backward if before else op.param_grads, map_arrays(np.copy, out)
        forward_time = seconds(lambda: op.forward(layer.params, x, key=key), 0.03, 3)
        backward_time = seconds(lambda: backward(cache, dout), 0.03, 3) if before or layer.params else 0.0
        work = 2 * row.multiply_adds * images * (3 if before else 2)
        before += len(layer.params)
        rows.append({
            "layer": layer.name, "op": op.kind, "algorithm": getattr(cache.saved, "algorithm", None), "images": images,
            "forward_ms": 1000 * forward_time, "backward_ms": 1000 * backward_time,
            "gflops": work / (forward_time + backward_time) / 1e9 or None,
        })  # fmt: skip
        return out

    x, params = key.generator().random((images, *shape), np.float32), model.init(key, shape)[0]
    parallel_map(lambda x: fn.walk(model, params, visit, x), [x])
    return rows


def as_text(rows: list[dict[str, Any]]) -> str:
    """The rows for the terminal."""
    times = ("forward_ms", "backward_ms")
    cells = [
        (
            row["layer"],
            row["op"],
            row["algorithm"] or "",
            *(f"{row[t]:.2f}" for t in times),
            round(row["gflops"] or 0) or "",
        )
        for row in rows
    ]
    total = ("total", "", "", *(f"{sum(row[t] for row in rows):.2f}" for t in times), "")
    header = ("layer", "op", "kernel", "forward ms", "backward ms", "GFLOP/s")
    return f"{table(header, [*cells, total], 3)}\n\none shard of {rows[0]['images']} images, on one core"
