"""What holds for every op."""

import pickle
import pkgutil

import numpy as np
import pytest

import fnnet as fn
from fnnet.trees import FrozenDict, leaves, map_leaves
from tests import reference
from tests.catalog import LOSSES, ROWS, arguments, kinds, name
from tests.helpers import bits, close

every_op = pytest.mark.parametrize(("op", "shape"), ROWS + LOSSES, ids=name)
both_modes = pytest.mark.parametrize("key", [None, fn.key(3)], ids=["inference", "training"])


def results(op, params, x, key=None, arrange=lambda array: array):
    out, cache = op.forward(params, x, key=key)
    dout = np.random.default_rng(1).normal(size=out.shape).astype(out.dtype)
    dx, dparams = op.backward(cache, arrange(dout))
    return {"out": out, "dx": dx, **leaves(dparams)}


def test_the_table_has_every_op():
    files = {module.name for module in pkgutil.iter_modules(fn.ops.__path__) if module.name[0] != "_"}
    assert files <= {kind for op, _ in ROWS + LOSSES for kind in kinds(op)}
    assert files <= set(fn.__all__)


@every_op
def test_forward_matches_plain_loops(op, shape):
    params, x = arguments(op, shape)
    out, _ = op.forward(params, x)
    expected = reference.forward(op, params, x)
    close(out, expected)
    close(fn.plain(op).forward(params, x)[0], expected)
    assert op.init(fn.key(0), shape[1:])[1] == out.shape[1:]


@every_op
def test_the_definition_has_the_right_gradients_and_the_default_equals_it(op, shape):
    params, x = arguments(op, shape)
    fn.testing.check_gradients(fn.plain(op), x, params)
    fn.testing.check_same(op, fn.plain(op), x, params, key=fn.key(0))
    fn.testing.check_purity(fn.plain(op), arguments(op, shape, np.float32)[1])


@every_op
def test_params_and_their_gradients_are_in_c_order(op, shape):
    found = results(op, *arguments(op, shape), fn.key(0))
    arrays = [*leaves(op.init(fn.key(0), shape[1:])[0]).values(), *list(found.values())[2:]]
    assert all(array.flags.c_contiguous for array in arrays)


@every_op
@both_modes
def test_pure_and_keeps_the_dtype(op, shape, key):
    params, x = arguments(op, shape, np.float32)
    fn.testing.check_purity(op, x, params, key=key)
    single, double = results(op, params, x, key), results(op, *arguments(op, shape), key)
    for path, array in single.items():
        assert (array.dtype, double[path].dtype) == (np.float32, np.float64)
        assert not array.flags.writeable
        np.testing.assert_allclose(array, double[path], rtol=1e-4, atol=1e-3)
    assert all(array.flags.writeable for array in (*leaves(params).values(), x[0] if isinstance(x, tuple) else x))


def strided(array):
    return (
        np.repeat(np.flip(array), 2, axis=-1)[..., ::2][(slice(None, None, -1),) * array.ndim] if array.ndim else array
    )


@every_op
@pytest.mark.parametrize("arrange", [strided, lambda array: array.copy("F")], ids=["strided", "fortran"])
def test_any_strides(op, shape, arrange):
    params, x = arguments(op, shape)
    moved = tuple(map(arrange, x)) if isinstance(x, tuple) else arrange(x)
    actual = results(op, map_leaves(arrange, params), moved, fn.key(0), arrange)
    for path, expected in results(op, params, x, fn.key(0)).items():
        close(actual[path], expected)


@every_op
def test_pickles_and_repeats(op, shape):
    copy = pickle.loads(pickle.dumps(op))
    params, _ = copy.init(fn.key(5), shape[1:])
    assert isinstance(params, FrozenDict)
    assert bits(params) == bits(op.init(fn.key(5), shape[1:])[0])
    x = arguments(op, shape, np.float32)[1]
    assert bits(results(copy, params, x, fn.key(1))) == bits(results(op, params, x, fn.key(1)))
    assert repr(copy) == repr(op)


@pytest.mark.parametrize(("op", "shape"), ROWS, ids=name)
def test_a_sample_does_not_depend_on_its_batch_at_inference(op, shape):
    params, x = arguments(op, shape)
    close(op.forward(params, x[1:2])[0], op.forward(params, x)[0][1:2])


@pytest.mark.parametrize(("op", "shape"), ROWS, ids=name)
def test_refuses_bytes_empty_batches_and_a_wrong_dout(op, shape):
    params, x = arguments(op, shape)
    with pytest.raises(fn.LayerError, match=r"uint8.*to_float"):
        op.forward(params, np.zeros(shape, np.uint8))
    with pytest.raises(fn.LayerError, match="empty"):
        op.forward(params, x[:0])
    out, cache = op.forward(params, x)
    with pytest.raises(fn.LayerError, match="expected dout"):
        op.backward(cache, out[:1])
