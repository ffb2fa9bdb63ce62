"""Trees, keys and data sets."""

import copy
import pickle

import numpy as np
import pytest

import fnnet as fn
from tests.helpers import bits

DATA = fn.Dataset(np.arange(23, dtype=np.uint8).reshape(23, 1), np.arange(23))


@pytest.mark.parametrize("travel", [lambda tree: tree, copy.deepcopy, lambda tree: pickle.loads(pickle.dumps(tree))])
def test_trees_stay_frozen(travel):
    array = np.arange(24.0).reshape(2, 3, 4).transpose(1, 2, 0)
    tree = travel(fn.freeze({"layer": {"weight": array}}))
    with pytest.raises(TypeError):
        tree["layer"]["weight"] = 0
    with pytest.raises(ValueError, match="read-only"):
        tree["layer"]["weight"][0] = 0
    assert array.flags.writeable
    assert bits(tree) == {"layer.weight": array.tobytes()}


def test_trees_must_match():
    with pytest.raises(fn.InputError, match=r"a\.c"):
        fn.trees.map_leaves(max, {"a": {"b": 1}}, {"a": {"b": 1, "c": 2}})


def test_each_path_has_its_own_stream():
    root = fn.key(1)
    keys = [
        root,
        fn.key(2),
        root.derive(0),
        root.derive(0, 0),
        root.derive("0"),
        root.derive("a", "b"),
        root.derive("ab"),
    ]
    assert len({key.generator().random() for key in keys}) == len(keys)
    assert root.derive("a").derive(np.int64(1)).generator().random() == root.derive("a", 1).generator().random()


def order(**options):
    return [batch.labels.tolist() for batch in fn.batches(DATA, 5, **options)]


def test_each_epoch_has_every_sample_once_in_a_new_order():
    first, second = np.concatenate(order(seed=0, epochs=2)).reshape(2, 23).tolist()
    assert sorted(first) == sorted(second) == list(range(23))
    assert first != second
    assert order(seed=0) != order(seed=1)


@pytest.mark.parametrize("start", [0, 3, 5, 12, 15])
def test_a_stream_can_start_anywhere(start):
    assert order(seed=0, epochs=3, start=start) == order(seed=0, epochs=3)[start:]


def test_bytes_become_floats_a_batch_at_a_time():
    images, labels = next(fn.batches(DATA, 5, seed=0))
    assert images.dtype == np.float32
    assert (images[:, 0] == np.float32(labels) / np.float32(255)).all()


def test_split_parts_the_data():
    rest, held = fn.data.split(DATA, 6, seed=0)
    assert (len(held), sorted([*rest.labels, *held.labels])) == (6, list(range(23)))
    assert set(held.labels) != set(fn.data.split(DATA, 6, seed=1)[1].labels)


def test_bad_data_sets():
    with pytest.raises(fn.InputError, match="empty"):
        fn.batches(DATA[:0], 5, seed=0)
    with pytest.raises(fn.InputError, match="23 images but 2 labels"):
        fn.Dataset(DATA.images, np.arange(2))


def test_metrics():
    logits, labels = np.array([[3.0, 2, 1], [1, 2, 3], [2, 3, 1]]), np.array([0, 1, 2], np.uint8)
    assert [fn.metrics.top_k_accuracy(logits, labels, k) for k in (1, 2, 5)] == [1 / 3, 2 / 3, 1]
    assert fn.metrics.confusion_matrix(logits, labels).tolist() == [[1, 0, 0], [0, 0, 1], [0, 1, 0]]
    mean = np.exp(fn.metrics.ensemble([np.log([[0.9, 0.1]]) + 5, np.log([[0.3, 0.7]])]))
    np.testing.assert_allclose(mean, [[0.6, 0.4]])
