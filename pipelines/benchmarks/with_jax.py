"""A case in JAX: channels last, with the whole step compiled."""

from functools import partial
from itertools import accumulate, cycle
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

import fnnet as fn
from fnnet.core.checks import pair
from fnnet.core.walk import Layer
from fnnet.trees import from_leaves, leaves
from pipelines.benchmarks.cases import DECAY, RATE, Case
from pipelines.benchmarks.timing import Work, fastest


def _layer(key: Any, layer: Layer, x: Any) -> Any:
    p, s = layer.params, layer.op.settings
    match layer.op.kind:
        case "conv2d":
            padding = [(size, size) for size in pair("", s["padding"], 0)]
            orders = ("NHWC", "HWIO", "NHWC")
            return (
                lax.conv_general_dilated(
                    x, p["weight"], pair("", s["stride"]), padding, None, None, orders, s["groups"]
                )
                + p["bias"]
            )
        case "max_pool":
            kernel, stride = ((1, *pair("", size), 1) for size in (s["kernel"], s["stride"] or s["kernel"]))
            return lax.reduce_window(x, -jnp.inf, lax.max, kernel, stride, "VALID")
        case "lrn":
            sums = lax.reduce_window(x * x, 0.0, lax.add, (1, 1, 1, s["size"]), (1, 1, 1, 1), "SAME")
            return x * (s["k"] + s["alpha"] * sums) ** -s["beta"]
        case "batch_norm":
            return jax.nn.standardize(x, (0, 1, 2), epsilon=s["eps"]) * p["weight"] + p["bias"]
        case "dropout" if key is not None and s["rate"]:
            return x * jax.random.bernoulli(jax.random.fold_in(key, sum(layer.name.encode())), 1 - s["rate"], x.shape)
        case "dropout":
            return x * (1 - s["rate"])
        case "affine":
            return x @ p["weight"] + p["bias"]
        case "crop":
            return x[:, s["top"] : x.shape[1] - s["bottom"], s["left"] : x.shape[2] - s["right"]]
    plain = {"relu": jax.nn.relu, "flatten": lambda x: x.reshape(len(x), -1), "identity": lambda x: x}
    return (plain | {"global_avg_pool": lambda x: x.mean((1, 2))})[layer.op.kind](x)


def _updated(optimizer: str | None, w: Any, g: Any, m: Any, v: Any) -> tuple[Any, Any, Any]:
    if optimizer == "momentum":
        m = 0.9 * m - RATE * (g + DECAY * w)
        return w + m, m, v
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    return w - RATE * (m / (jnp.sqrt(v) + 1e-8) + DECAY * w), m, v


def prepare(case: Case) -> Work:
    """Batches are converted and laid out beforehand."""
    model, data = case.model(), case.data()
    start = leaves(model.init(fn.key(0), case.shape)[0])
    params = {path: jnp.array(w.transpose(2, 3, 1, 0) if w.ndim == 4 else w) for path, w in start.items()}
    x = fn.data.to_float(data.images).transpose(0, 2, 3, 1)

    def cut(array: Any, size: int) -> list[Any]:
        return [jnp.array(array[first : first + size]) for first in range(0, len(array), size)]

    def forward(params: Any, x: Any, key: Any = None) -> Any:
        return fn.walk(model, from_leaves(params), partial(_layer, key), x)

    if not case.optimizer:
        compiled = jax.jit(forward)
        forms = (cut(x, size) for size in {min(len(x), n) for n in (100, 250)})
        return fastest(
            partial(lambda parts: jax.block_until_ready([compiled(params, part) for part in parts]), f) for f in forms
        )

    def loss(params: Any, x: Any, labels: Any, key: Any) -> Any:
        return -jnp.take_along_axis(jax.nn.log_softmax(forward(params, x, key)), labels[:, None], 1).mean()

    @partial(jax.jit, donate_argnums=0)
    def step(state: Any, x: Any, labels: Any) -> Any:
        slots, (key, next_key) = state[0], jax.random.split(state[1])
        grads = jax.grad(loss)({path: slot[0] for path, slot in slots.items()}, x, labels, key)
        return {path: _updated(case.optimizer, w, grads[path], m, v) for path, (w, m, v) in slots.items()}, next_key

    state = {path: (w, jnp.zeros_like(w), jnp.zeros_like(w)) for path, w in params.items()}, jax.random.key(0)
    batches = cycle(zip(cut(x, case.images), cut(data.labels, case.images), strict=True))
    return accumulate(batches, lambda state, batch: jax.block_until_ready(step(state, *batch)), initial=state).__next__
