"""A kernel gives the same bits on any number of threads, whichever of them runs first."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fnnet as fn
from fnnet.execution import lanes, programs, threads
from tests.catalog import arguments
from tests.helpers import bits, pairs, through


def assert_any_lanes_give_the_same_bits(op, shape, count):
    """Even the shortest call is cut here. Returns the most lanes in a phase."""
    params, x = arguments(op, shape, np.float32)
    with threads.steady(1):
        expected = through(op, params, x, fn.key(0))
    widths = [1]

    def bound(self, _, operands, original=programs.Recording.bound):
        phases, operands = original(self, count, operands)
        widths.extend(map(len, phases))
        return [[[call for phase in phases for lane in reversed(phase) for call in lane]]], operands

    cutting = patch.multiple(lanes, HAND_OVER=0, PIECE=1e-9)
    with cutting, patch.object(programs.Recording, "bound", bound), threads.steady(1):
        actual = through(op, params, x, fn.key(0))
    assert [array.tobytes() for array in actual] == [array.tobytes() for array in expected]
    return max(widths)


@settings(max_examples=12)
@given(pairs(1, 5), pairs(1, 2), st.sampled_from([(3, 1), (20, 1), (20, 2), (20, 20)]), st.sampled_from([2, 3]))
def test_convolutions(kernel, stride, grouping, count):
    op = fn.conv2d(20, kernel, stride=stride, padding=1, groups=grouping[1])
    assert_any_lanes_give_the_same_bits(op, (7, grouping[0], 17, 19), count)


@pytest.mark.parametrize(
    ("op", "shape", "count"),
    [
        (fn.conv2d(32, 3, padding=1), (40, 16, 20, 21), 2),
        (fn.conv2d(130, 3, padding=1), (16, 130, 6, 6), 5),
        (fn.max_pool(3, stride=2), (7, 33, 13, 14), 3),
        (fn.avg_pool(3, stride=1, padding=1), (7, 33, 13, 14), 3),
        (fn.batch_norm(), (7, 33, 13, 14), 3),
        (fn.affine(515), (65, 516), 3),
    ],
    ids=["bands", "blocks", "max_pool", "avg_pool", "batch_norm", "affine"],
)
def test_other_kernels(op, shape, count):
    assert assert_any_lanes_give_the_same_bits(op, shape, count) == count


@pytest.mark.parametrize("shards", [1, 2])
def test_more_workers_than_shards_are_used_and_change_no_bit(monkeypatch, shards):
    model, optimizer, widths = fn.models.tiny_alexnet(), fn.optim.sgd(0.1), []
    batch = np.random.default_rng(0).random((64, 1, 28, 28), np.float32), np.arange(64) % 10
    start = fn.initial_state(model, optimizer, (1, 28, 28), seed=0)

    def run_phases(function, phases):
        widths.extend(map(len, phases))
        threads.run_phases(function, phases)

    monkeypatch.setattr(threads, "cores", lambda: 4)
    monkeypatch.setattr(programs, "run_phases", run_phases)
    one, all_ = (
        fn.train_step(model, fn.softmax_cross_entropy(), optimizer, shards=shards, workers=w) for w in (1, None)
    )
    expected = bits(one(start, batch).params)
    assert not widths
    all_(start, batch)  # a kernel is shared out from its second call on
    assert bits(all_(start, batch).params) == expected
    assert max(widths) == 4 // shards


def test_an_error_ends_the_job_before_its_next_phase():
    done = []
    with pytest.raises(ZeroDivisionError):
        threads.run_phases(lambda n: done.append(1 / n), [[1, 2], [0, 0], [4, 5]])
    assert sorted(done) == [0.5, 1]
