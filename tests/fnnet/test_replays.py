"""A replayed pass gives the bits of a plain one, on other params, inputs and keys than it was taped with."""

import gc
import weakref
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fnnet as fn
from fnnet.execution import lanes, replays, rewriting, stages, threads
from tests.catalog import LOSSES, ROWS, name
from tests.helpers import CUBE, bits, pairs

STEPS = 4


def run(model, shape, wait, *, dtype=np.float32, loss=None, optimizer=None, **options):
    """The bits of a few steps and of the outputs after each, and the keys of the replayed passes."""
    generator, optimizer = np.random.default_rng(0), optimizer or fn.optim.momentum(1e-3)
    state = fn.initial_state(model, optimizer, shape[1:], seed=0, dtype=dtype)
    out_shape = model.init(fn.key(0), shape[1:])[1]
    step, results = fn.train_step(model, loss or fn.mean_squared_error(), optimizer, **options), []
    replays._histories.clear()
    counting = patch.object(stages.Stages, "run", autospec=True, side_effect=stages.Stages.run)
    with patch.object(replays, "WAIT", wait), counting as replay:
        for _ in range(STEPS):
            x, targets = generator.normal(size=shape).astype(dtype), generator.random((shape[0], *out_shape))
            state = step(state, (x, targets.argmax(axis=1) if loss else targets.astype(dtype)))
            results.append((state, fn.apply(model, state.params, x)))
    keys = [call.args[-1] for call in replay.call_args_list]
    # Read only now, so that a later replay which wrote into an earlier result would show.
    return [(bits(s.params), bits(s.opt_state), s.tally, out.tobytes()) for s, out in results], keys


def assert_replays(model, shape, **options):
    (expected, none), (actual, keys) = (run(model, shape, wait, **options) for wait in (10**9, 0))
    assert actual == expected
    assert not none
    assert keys[-1] is None  # the last inference,
    assert any(key and key.path[1] == STEPS - 1 for key in keys)  # and the last step


def between_layers(op, shape):
    """So that the op's input is a kernel's output, and both of its gradients are needed."""
    return fn.chain(first=fn.conv2d(shape[1], 1) if len(shape) == 4 else fn.affine(shape[1]), op=op, last=fn.relu())


@pytest.mark.parametrize(("op", "shape"), ROWS, ids=name)
def test_every_op(op, shape):
    assert_replays(between_layers(op, shape), shape)
    assert_replays(fn.chain(op=op), shape, dtype=np.float64)


@pytest.mark.parametrize(("loss", "shape"), [row for row in LOSSES if row[0].is_mean], ids=name)
def test_every_loss_that_is_a_mean(loss, shape):
    assert_replays(between_layers(fn.identity(), shape), shape, loss=loss)


@settings(max_examples=12)
@given(pairs(1, 5), pairs(1, 2), st.integers(1, 2), st.sampled_from([(3, 1), (20, 1), (20, 5), (20, 20)]))
def test_convolutions(kernel, stride, dilation, grouping):
    op = fn.conv2d(20, kernel, stride=stride, padding=2, dilation=dilation, groups=grouping[1])
    assert_replays(between_layers(op, shape := (9, grouping[0], 11, 12)), shape)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (fn.models.tiny_alexnet(), (17, 1, 28, 28)),
        (fn.models.resnet(), (4, 1, 28, 28)),
        (fn.models.mobilenet_v3_small(classes=10), (4, 3, 32, 32)),
        (fn.chain(split=fn.branches(a=fn.conv2d(2, 1), b=fn.conv2d(3, 1)), join=fn.concat()), (4, 2, 5, 5)),
        (fn.chain(a=fn.affine(4), b=fn.frozen(fn.chain(fc=fn.affine(5), act=fn.tanh())), c=fn.affine(3)), (4, 6)),
        (fn.chain(a=fn.frozen(fn.batch_norm()), b=fn.affine(3), cube=CUBE), (4, 6)),
    ],
    ids=["tiny_alexnet", "resnet", "mobilenet", "branches_first", "frozen_inside", "frozen_first"],
)
def test_models(model, shape):
    assert_replays(model, shape, loss=fn.softmax_cross_entropy())


def test_any_number_of_lanes_and_stages(monkeypatch):
    model, shape = fn.models.resnet(), (6, 1, 16, 16)
    expected, _ = run(model, shape, 10**9, shards=1, workers=1)
    monkeypatch.setattr(threads, "cores", lambda: 3)
    with patch.multiple(lanes, HAND_OVER=0, PIECE=1e-9):
        assert run(model, shape, 0, shards=1)[0] == expected
    with patch.object(rewriting, "LARGE", 0):
        assert run(model, shape, 0, shards=1)[0] == expected


def test_a_users_op_is_called_in_every_pass_and_may_keep_its_input():
    seen = []

    def forward(params, x):
        seen.append((x, x.copy()))
        return x, None

    spy = fn.Op(forward, lambda cache, dout: fn.Grads(dout))
    model = fn.chain(fc=fn.affine(4), spy=spy, act=fn.relu(), out=fn.affine(2))
    calls = []
    for wait in (10**9, 0):
        run(model, (3, 5), wait)
        assert all(type(x) is np.ndarray and np.array_equal(x, copy) for x, copy in seen)
        calls.append(len(seen) - sum(calls))
    assert calls[0] == calls[1]


def test_a_users_route_may_depend_on_the_values():
    def forward(layers, x):
        return layers["op"](x) * (1 if float(x.flat[0]) > 0 else 2)

    picky = fn.combinator(forward, lambda layers, dout: layers["op"](dout), fn.affine(4))
    assert_replays(fn.chain(fc=fn.affine(3), picky=picky), (3, 5))


@pytest.mark.parametrize("change", [np.asfortranarray, lambda x: x[:, ::-1]], ids=["order", "backwards"])
def test_an_op_whose_output_lies_in_memory_now_this_way_and_now_that(change):
    fickle = fn.Op(lambda _, x: (change(x) if x[0, 0] > 0 else x, None), lambda _, dout: fn.Grads(dout))
    model = fn.chain(fickle=fickle, fc=fn.affine(3))
    assert run(model, (3, 5), 0)[0] == run(model, (3, 5), 10**9)[0]


def test_a_users_running_statistics_move_on():
    norm = fn.batch_norm()
    own = fn.Op(*norm.definition[:2], norm.initializer, track=norm.tracker)
    model = fn.chain(own=own, ours=norm)
    assert run(model, (3, 5), 0)[0] == run(model, (3, 5), 10**9)[0]


def test_params_that_init_would_not_make(monkeypatch):
    monkeypatch.setattr(replays, "WAIT", 0)
    dotted = fn.chain(own=fn.Op(lambda params, x: (x * params["a.b"], None), lambda _, dout: fn.Grads(dout)))
    for gain in (1.0, 2.0, 3.0):
        assert fn.apply(dotted, {"own": {"a.b": np.array([gain])}}, np.ones((1, 1))) == gain


def test_errors_in_a_replay_name_the_layer_and_spoil_nothing(monkeypatch):
    monkeypatch.setattr(replays, "WAIT", 0)

    def expects(params, x):
        if x.min() < 0:
            raise fn.LayerError("expected no negative values")

    root = fn.Op(lambda _, x: (np.sqrt(x), None), lambda _, dout: fn.Grads(dout), kind="root", expects=expects)
    model = fn.chain(block=fn.chain(flat=fn.flatten(), sqrt=root))
    for value in (1.0, 4.0, 9.0):
        assert fn.apply(model, {}, np.full((1, 1), value)) == value**0.5
        with pytest.raises(fn.LayerError, match=r"layer block.sqrt \(root\)"):
            fn.apply(model, {}, np.full((1, 1), -value))


def test_a_replay_keeps_no_params_alive(monkeypatch):
    monkeypatch.setattr(replays, "WAIT", 0)
    model, weight = fn.chain(fc=fn.affine(3, bias=False), act=fn.tanh()), np.ones((2, 3))
    for _ in range(2):
        fn.apply(model, {"fc": {"weight": weight}}, np.ones((1, 2)))
    alive = weakref.ref(weight)
    del weight
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("build", [lambda own: fn.chain(fc=fn.affine(3), own=own), lambda own: own])
def test_a_replay_keeps_no_model_alive(build):
    own = CUBE.but(kind="own")
    run(build(own), (3, 5), 0)
    alive = weakref.ref(own)
    del own
    gc.collect()
    gc.collect()  # the first may only have ended the model, and with it the stages
    assert alive() is None


def test_an_output_does_not_change_with_its_input():
    x = np.zeros((2, 3))
    out = fn.apply(fn.chain(flat=fn.flatten()), {}, x)
    x += 1
    assert not out.any()
