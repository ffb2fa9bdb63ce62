"""The two kernels, against plain loops and each other, on any geometry."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fnnet as fn
from tests import reference
from tests.catalog import arguments
from tests.helpers import close, pairs, through


def assert_kernels_agree(shape, *settings, **named):
    ops = [fn.conv2d(*settings, **named, algorithm=algorithm) for algorithm in ("winograd", "direct")]
    params, x = arguments(ops[0], shape)
    for actual, expected in zip(*(through(op, params, x) for op in ops), strict=True):
        close(actual, expected)


@given(pairs(1, 7), pairs(0, 6), pairs(7, 30), st.integers(1, 3), st.sampled_from([1, 2, 17]), st.integers(1, 9))
def test_winograd_equals_direct(kernel, padding, size, groups, depth, batch):
    assert_kernels_agree((batch, depth * groups, *size), 2 * groups, kernel, padding=padding, groups=groups)


@given(pairs(2, 4), pairs(0, 5), pairs(0, 4), pairs(9, 40), st.sampled_from([2, 17]), st.sampled_from([1, 40]))
def test_winograd_equals_direct_with_strides(stride, overlap, padding, size, depth, batch):
    kernel = (stride[0] + overlap[0], stride[1] + overlap[1])
    assert_kernels_agree((batch, depth, *size), 3, kernel, stride=stride, padding=padding)


@pytest.mark.parametrize("shape", [(40, 16, 8, 8), (40, 2, 8, 8)], ids=["a tall kernel", "samples 1,024 bytes apart"])
def test_direct_by_planes(shape):
    assert_kernels_agree(shape, 3, 5, padding=2)


@pytest.mark.parametrize("shape", [(64, 16, 34, 34), (2, 4, 10, 10)], ids=["in bands", "joined"])
def test_pixels_that_a_stride_leaves_out_have_no_gradient(shape):
    op = fn.conv2d(16, 3, stride=2, algorithm="winograd")
    dx = through(op, *arguments(op, shape))[1]
    assert np.abs(dx[:, :, -1]).max() < 1e-9 and np.abs(dx[..., -1]).max() < 1e-9
    assert np.abs(dx[:, :, -2]).max() > 0.1


@given(pairs(1, 6), pairs(1, 3), pairs(1, 3), pairs(1, 2), st.integers(1, 2), st.sampled_from([1, 3, 16]))
def test_direct_on_any_geometry(kernel, stride, padding, dilation, groups, depth):
    op = fn.conv2d(2, kernel, stride=stride, padding=padding, dilation=dilation, groups=groups, algorithm="direct")
    params, x = arguments(op, (2, depth * groups, 9, 10))
    close(op.forward(params, x)[0], reference.forward(op, params, x))
    fn.testing.check_gradients(op, x, params)


@pytest.mark.parametrize("algorithm", ["direct", "winograd"])
@pytest.mark.parametrize(("groups", "depth", "outputs"), [(32, 1, 1), (18, 1, 2), (6, 4, 3), (17, 2, 1)])
def test_narrow_groups_stay_apart_in_their_bundles(groups, depth, outputs, algorithm):
    op = fn.conv2d(groups * outputs, 3, stride=(1, 2), groups=groups, algorithm=algorithm)
    params, x = arguments(op, (2, groups * depth, 4, 5))
    assert params["weight"].shape == (groups * outputs, depth, 3, 3)
    close(op.forward(params, x)[0], reference.forward(op, params, x))
    fn.testing.check_gradients(op, x, params)


@pytest.mark.parametrize(
    ("shape", "channels", "kernel", "stride"),
    [
        ((64, 16, 13, 13), 64, 3, 1),
        ((16, 512, 6, 6), 256, 3, 1),
        ((2, 16, 150, 131), 24, 3, 1),
        ((16, 48, 27, 27), 64, 5, 1),
        ((32, 256, 7, 14), 64, 3, 1),
        ((32, 64, 16, 16), 64, 3, 1),
        ((2048, 8, 14, 14), 8, 3, 1),
        ((32, 32, 32, 32), 64, 3, 2),
        ((16, 32, 31, 33), 32, 7, 2),
        ((16, 48, 24, 24), 32, 7, 1),
    ],
)
def test_float32_winograd_is_close_to_float64_also_in_bands_and_blocks(shape, channels, kernel, stride):
    auto, direct = (fn.conv2d(channels, kernel, stride=stride, padding=1, algorithm=a) for a in ("auto", "direct"))
    params, x = arguments(auto, shape, np.float32)
    assert auto.forward(params, x)[1].saved.algorithm == "winograd"
    exact = through(direct, fn.trees.map_leaves(np.float64, params), np.float64(np.abs(x)))
    for actual, expected in zip(through(auto, params, np.abs(x)), exact, strict=True):
        close(actual, expected, 2e-5)
