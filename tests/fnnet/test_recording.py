"""Recorded calls, and the products that are cut up for BLAS."""

import numpy as np
import pytest

from fnnet.execution.tape import replay
from fnnet.kernels import products
from fnnet.kernels.recording import Recorder
from tests.helpers import close

DOUBLE = np.dtype(float)


def test_a_temporary_takes_the_place_only_of_one_that_is_done_with():
    r = Recorder(DOUBLE, (800,), (800,))
    x, out = r.arguments
    r.call(np.negative, x, kept := r.blank(x.shape))
    for _ in range(5):
        r.call(np.add, x, x, doubled := r.blank(x.shape))
        r.call(np.add, doubled, 1, x := r.blank(x.shape))
    r.call(np.add, x, kept, out)
    recording, values, result = r.finish(), np.arange(800.0), np.empty(800)
    replay(recording, values, result)
    assert (result == 31 * values + 31).all()
    assert recording.program(1).scratch == 3 * 800 * 8


@pytest.mark.parametrize("kernel", ["SkylakeX", "Haswell"])
@pytest.mark.parametrize("length", [1, 36, 63, 4096, 4099])
@pytest.mark.parametrize("size", [(9, 16), (128, 128), (600, 128)])
def test_products_of_any_length_on_either_family_of_blas(monkeypatch, kernel, length, size):
    monkeypatch.setattr(products, "blas_kernel", lambda: kernel)
    generator = np.random.default_rng(0)
    a, matrix, b = (generator.normal(size=shape) for shape in ((length, size[0]), size, (length, size[1])))
    for product, left, right, expected in [
        (products.matmul_by_rows, a, matrix, a @ matrix),
        (products.matmul_by_columns, matrix, b.T.copy(), matrix @ b.T),
        (products.sum_of_products, a, b, a.T @ b),
        (products.sum_of_products, np.stack([a, a]), np.stack([b, 2 * b]), 3 * a.T @ b),
    ]:
        r, out = Recorder(DOUBLE, left.shape, right.shape, expected.shape), np.empty(expected.shape)
        product(r, *r.arguments)
        replay(r.finish(), left, right, out)
        close(out, expected)
