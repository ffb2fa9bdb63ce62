"""The exercises: how each is checked, and the hint for each way in which it can fail.

To add one, add an entry to `EXERCISES`. Its check gets the student's functions, and raises `AssertionError`.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import fnnet as fn
from fnnet.testing import check_gradients, check_purity, check_same

TOLERANCE = 1e-5
OUT, DX = "op: (the )?out ", "op: dx|the input x"  # how a message says that one of these is wrong


class Exercise(NamedTuple):
    """`hints` maps patterns to advice. The first pattern that is found in the failure's message gives the hint."""

    check: Callable[..., None]
    hints: Mapping[str, str]


def normal(*shape: int) -> np.ndarray:
    return fn.key(0).derive(*shape).generator().normal(size=shape)


def check_op(
    forward: Callable, backward: Callable, reference: fn.Op, x: Any, case: str = "", params: Any = None
) -> None:
    """The pair gives the reference's results, its backward gives the slopes of its forward, and both are pure."""
    op = fn.Op(forward, backward, reference.initializer, kind="your op")
    try:
        check_same(op, fn.plain(reference), x, params, tolerance=TOLERANCE)
        check_purity(op, x, params)
        check_gradients(op, x, params, tolerance=10 * TOLERANCE)
    except Exception as error:
        shape = (x[0] if isinstance(x, tuple) else x).shape
        error.add_note(f"The input had the shape {shape}{case and ', with '}{case}.")
        raise


def expect(name: str, got: Any, right: Any) -> None:
    """For answers that are not ops."""
    if np.shape(got) != np.shape(right):
        raise AssertionError(f"{name} has the shape {np.shape(got)}, and should have {np.shape(right)}")
    if not np.allclose(got, right):
        raise AssertionError(f"{name} begins with {np.ravel(got)[:4]}, and should begin with {np.ravel(right)[:4]}")


def check_idx(read_idx: Callable) -> None:
    for shape in ((2, 3, 4), (5,), (300, 2)):
        items = (255 - np.arange(math.prod(shape))).astype(np.uint8).reshape(shape)
        header = bytes([0, 0, 8, len(shape)]) + np.array(shape, ">u4").tobytes()
        expect("the array", read_idx(header + items.tobytes()), items)


def check_cross_entropy(forward: Callable, backward: Callable) -> None:
    logits, labels = normal(5, 3), np.array([2, 0, 1, 2, 2])
    check_op(forward, backward, fn.softmax_cross_entropy(), (logits, labels))
    far = logits + np.array([[1000], [1000], [-1000], [1000], [1000]])
    check_op(forward, backward, fn.softmax_cross_entropy(), (far, labels), "logits near 1000 and -1000")


def check_conv(forward: Callable, backward: Callable) -> None:
    for kernel, padding in (((3, 3), 1), ((2, 3), 2), ((3, 3), 0)):
        reference, case = fn.conv2d(4, kernel, padding=padding), f"4 filters of {kernel} and padding {padding}"
        check_op(partial(forward, padding), backward, reference, normal(2, 3, 5, 6), case)


def check_max_pool(forward: Callable, backward: Callable) -> None:
    for size, stride, x in ((2, 2, normal(2, 3, 4, 6)), (3, 2, normal(2, 3, 5, 7))):
        case = f"size {size} and stride {stride}"
        check_op(partial(forward, size, stride), backward, fn.max_pool(size, stride=stride), x, case)


def check_chain(forward: Callable, backward: Callable) -> None:
    layers = {"fc1": fn.affine(5), "act": fn.tanh(), "fc2": fn.affine(5)}

    def without_empty_entries(caches: Any, dout: np.ndarray) -> fn.Grads:
        dx, dparams = backward(dict(layers), caches, dout)
        return fn.Grads(dx, {name: grads for name, grads in dparams.items() if grads})

    check_op(partial(forward, layers), without_empty_entries, fn.chain(**layers), normal(4, 5), "fc1, act and fc2")


def check_fold(fold: Callable) -> None:
    for batches in ("abc", ""):
        got, right = (
            fold(lambda state, batch: f"{state} {batch}", iter(batches), "start"),
            " ".join(["start", *batches]),
        )
        if got != right:
            raise AssertionError(f"with a step that appends each batch to a text, it gives {got!r} and not {right!r}")


def check_momentum(update: Callable) -> None:
    optimizer, params = fn.optim.momentum(0.1, 0.8, weight_decay=0.3), {"w": normal(3)}
    state, v = optimizer.init(params), np.zeros(3)
    for step, g in enumerate(normal(3, 3), 1):
        g.setflags(write=False)
        given = fn.freeze({"w": params["w"], "v": v})
        w, v = update(given["w"], given["v"], g, 0.1, 0.8, 0.3)
        params, state = optimizer.step(params, state, {"w": g})
        expect(f"after step {step}, w", w, params["w"])


def check_dropout(forward: Callable, backward: Callable) -> None:
    check_op(partial(forward, 0.25), backward, fn.dropout(0.25), normal(8, 10), "rate 0.25")


def check_batch_norm(forward: Callable, backward: Callable) -> None:
    norm, running = fn.batch_norm(), {"running_mean": np.zeros(3), "running_var": np.ones(3)}
    in_training = fn.Op(lambda params, x: norm.forward({**params, **running}, x, key=fn.key(0)), norm.backward)
    check_op(forward, backward, in_training, normal(7, 3), params={"weight": normal(3), "bias": normal(3) + 1})


def check_winograd(matrices: Callable) -> None:
    inputs, filters, outputs = (np.array(matrix, float) for matrix in matrices())
    if (shapes := (inputs.shape, filters.shape, outputs.shape)) != ((4, 4), (4, 3), (4, 2)):
        raise AssertionError(f"the shapes are {shapes}, and should be (4, 4), (4, 3) and (4, 2)")

    def forward(params: Mapping, x: np.ndarray) -> tuple:
        left, right = x @ inputs.T, params["weight"] @ filters.T
        return (left * right) @ outputs, (left, right)

    def backward(cache: tuple, dout: np.ndarray) -> fn.Grads:
        (left, right), dproducts = cache, dout @ outputs.T
        return fn.Grads((dproducts * right) @ inputs, {"weight": (dproducts * left).sum(0, keepdims=True) @ filters})

    check_op(forward, backward, fn.conv2d(1, (1, 3), bias=False), normal(5, 1, 1, 4))


def same_as(reference: fn.Op, x: np.ndarray, case: str = "") -> Callable[..., None]:
    return partial(check_op, reference=reference, x=x, case=case)


EXERCISES = {
    "idx": Exercise(
        check_idx,
        {
            "begins with": "The items are unsigned bytes, np.uint8. They begin after the last size.",
            "": "Byte 3 says how many sizes follow. Each takes four bytes, with the most significant one first.",
        },
    ),
    "flatten": Exercise(
        same_as(fn.flatten(), normal(2, 3, 4, 5)),
        {
            OUT: "Keep the first axis, and leave the values of each sample in their order.",
            DX: "dx has the shape that x had. Save that shape as the cache.",
        },
    ),
    "affine": Exercise(
        same_as(fn.affine(3), normal(4, 5), "3 outputs"),
        {
            OUT: "Multiply x by the weight as matrices, and add the bias to each row.",
            "bias": "Each sample uses the bias, so its gradient is a sum over the batch, axis 0. It is not a mean.",
            "weight": "The gradient has the weight's shape, (in, out). It is a sum over the batch, and not a mean.",
            DX: "dout is (N, out), and dx must be (N, in). Which matrix leads from one to the other?",
        },
    ),
    "relu": Exercise(
        same_as(fn.relu(), normal(4, 5)),
        {
            OUT: "np.maximum compares value by value. np.max would look for the largest value of all.",
            DX: "Let dout through where x was positive. The sign of dout itself does not matter.",
        },
    ),
    "cross_entropy": Exercise(
        check_cross_entropy,
        {
            "near 1000": "exp(1000) overflows, and exp(-1000) is 0. Subtract from each row its own largest logit.",
            OUT: "The loss is one number: the mean, not the sum, of -log p[label]. Softmax sums over axis 1.",
            DX: "Subtract 1 from p at each label, divide by N as the mean did, and multiply by dout.",
        },
    ),
    "conv": Exercise(
        check_conv,
        {
            "input x is wrong: backward's(?s:.*)padding 0": "With p = 0, the slice p:-p is empty. Use p : p + H.",
            "input x is wrong: backward's": "dx has the shape of x, so cut the padding off again.",
            "out is of shape": "The output has H + 2 * padding - kh + 1 rows, and likewise for its columns.",
            "out differs": "The kernel is not flipped. Pad with zeros, sum over all input channels, and add the bias.",
            "bias": "The bias acts at every place of every image, so sum dout over n, y and x. It is not a mean.",
            "weight": "A weight acts in every window of every image, so add all their terms up. It is not a mean.",
            DX: "A pixel lies in several windows, so add with +=, and then cut the padding off on all four sides.",
        },
    ),
    "max_pool": Exercise(
        check_max_pool,
        {
            OUT: "Window (y, x) begins at the pixel (y * stride, x * stride). It lies wholly inside the map.",
            "values tie": "In a tie, only the first maximum gets the gradient, as argmax finds it. To give it to each "
            "of them would count it several times. To share it would be valid, but is not the rule of this exercise.",
            "dx(?s:.*)size 3": "Windows overlap, so a pixel can win several. Add their gradients up, in a loop or with "
            "np.add.at: dx[many_indices] += dout counts a repeated index only once.",
            DX: "The maximum gets the whole gradient of its window, and all other pixels get none.",
        },
    ),
    "crop": Exercise(
        same_as(fn.crop(bottom=1, right=1), normal(2, 3, 4, 5)),
        {
            OUT: "Drop the last row and the last column, which are on axes 2 and 3.",
            DX: "dx has the shape of x, with zeros in its last row and column.",
        },
    ),
    "chain": Exercise(
        check_chain,
        {
            "KeyError: 'act'": "A layer without params has no entry, so use params.get(name, {}).",
            OUT: "Each layer takes the output of the layer before it.",
            "": "Go through the layers in reverse, each with its own cache. The dx of one is the dout of the next.",
        },
    ),
    "fold": Exercise(check_fold, {"": "Pass each step the state that the step before it returned. Return the last."}),
    "momentum": Exercise(
        check_momentum,
        {
            "step 1": "The decay joins the gradient before the rate does. Add the new v to w, and return (w, v).",
            "step [23]": "Multiply the old v by the momentum, and return the new v, so that the next step gets it.",
        },
    ),
    "dropout": Exercise(
        check_dropout,
        {
            "at inference|'NoneType'": "Without a key, nothing is dropped and nothing is scaled, in either direction.",
            "every key|not smooth|hidden state": "Draw the mask from key.generator(), and from nothing else.",
            "an average": "Keep each value with the probability 1 - rate, and divide what is kept by 1 - rate.",
            "a variance": "Draw a number for each value of each sample, so that the mask has the shape of x.",
            DX: "Backward multiplies by the same factor as forward: the same mask, and the same scale.",
        },
    ),
    "batch_norm": Exercise(
        check_batch_norm,
        {
            OUT: "Take the mean and the variance over axis 0. The variance divides by N, and eps is under the root.",
            "bias|weight": "The gradients of the weight and the bias are sums over the batch.",
            DX: "The mean and the variance depend on x too. Each of them adds a term to dx.",
        },
    ),
    "winograd": Exercise(
        check_winograd,
        {"": "Row k belongs to the product m[k]: its pixels, its weights, and its share in each of the two outputs."},
    ),
}
