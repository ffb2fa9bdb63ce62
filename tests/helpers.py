"""What several test files share."""

import struct
import subprocess
import sys

import numpy as np
from hypothesis import strategies as st

import fnnet as fn

COMMAND = [sys.executable, "-m", "pipelines"]


def close(actual, expected, tolerance=1e-9):
    """Agreement in norm, relative to the expected values, with a floor for those that are zero."""
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert actual.shape == expected.shape
    assert np.linalg.norm(actual - expected) <= tolerance * max(np.linalg.norm(expected), 1e-3)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def through(op, params, x, key=None):
    """The output and all gradients."""
    out, cache = op.forward(params, x, key=key)
    dx, dparams = op.backward(cache, np.random.default_rng(0).normal(size=out.shape).astype(x.dtype))
    return out, dx, *fn.trees.leaves(dparams).values()


def bits(tree):
    return {path: np.asarray(leaf).tobytes() for path, leaf in fn.trees.leaves(tree).items()}


def idx_bytes(array, code=0x08):
    dtype = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}[code]
    return struct.pack(f">BBBB{array.ndim}I", 0, 0, code, array.ndim, *array.shape) + array.astype(dtype).tobytes()


def fnnet(*arguments, **options):
    """Runs the command in a process of its own."""
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


def _cube(params, x):
    return x**3 * params["gain"], (x, params["gain"])


def _cube_backward(cache, dout):
    x, gain = cache
    return fn.Grads(3 * x**2 * gain * dout, {"gain": (x**3 * dout).sum(axis=0)})


def _cube_init(key, shape, dtype):
    return {"gain": np.full(shape, 0.1, dtype)}, shape


CUBE = fn.Op(_cube, _cube_backward, _cube_init, kind="cube")
