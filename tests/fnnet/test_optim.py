"""Optimizers and schedules, against their equations."""

import pickle
from itertools import permutations

import numpy as np
import pytest

import fnnet as fn
from fnnet import optim, schedules
from fnnet.metrics import Epoch
from tests.helpers import bits, close

NAMES = ["sgd", "momentum", "nesterov", "adagrad", "rmsprop", "adam", "adamw", "muon"]


def tree(seed, dtype=np.float64, shape=(4, 3)):
    generator = np.random.default_rng(seed)
    return {
        name: {"weight": generator.normal(size=shape).astype(dtype), "bias": generator.normal(size=3).astype(dtype)}
        for name in ("fc", "fc2")
    }


def after(optimizer, params, gradients):
    state = optimizer.init(params)
    for grads in gradients:
        params, state = optimizer.step(params, state, grads)
    return params, state


@pytest.mark.parametrize("name", NAMES)
def test_every_optimizer_is_pure_and_descends(name):
    optimizer = pickle.loads(pickle.dumps(getattr(optim, name)(schedules.cosine(0.05, 40), weight_decay=0.01)))
    params = start = tree(0, np.float32)
    state = optimizer.init(params)
    for _ in range(20):
        params, state = optimizer.step(params, state, params)  # the gradient of half the squared norm
    assert bits(start) == bits(tree(0, np.float32))
    assert start["fc"]["weight"].flags.writeable
    assert not any(leaf.flags.writeable for leaf in fn.trees.leaves({"params": params, "state": state}).values())
    assert params["fc"]["weight"].dtype == np.float32
    assert np.linalg.norm(params["fc"]["weight"]) < 0.97 * np.linalg.norm(start["fc"]["weight"])


def test_the_papers_rule_through_a_cut():
    optimizer, params = optim.momentum(0.1, weight_decay=0.05), tree(0)
    state, w, v = optimizer.init(params), params["fc"]["weight"], 0
    for step, scale in enumerate([1, 1, 0.1, 0.1]):
        params, state = optimizer.step(params, optim.with_rate_scale(state, scale), tree(step + 1))
        v = 0.9 * v - 0.1 * scale * (tree(step + 1)["fc"]["weight"] + 0.05 * w)
        w = w + v
    close(params["fc"]["weight"], w)


def test_large_leaves_in_blocks_and_any_order_give_the_same_bits():
    params, grads = ({"w": np.random.default_rng(seed).normal(size=(1100, 2000)).astype("f")} for seed in (0, 1))
    whole = optim.chain(optim.adamw(), optim.piece(lambda direction, leaf: (direction,), elementwise=False))
    expected = bits(after(whole, params, [grads] * 2)[0])
    assert bits(after(optim.adamw(), params, [{"w": grads["w"].copy("F")}] * 2)[0]) == expected


@pytest.mark.parametrize("shape", [(4, 3), (1100, 1000)])
@pytest.mark.parametrize("optimizer", [optim.adam(), optim.chain(optim.clip_norm(1.0), optim.sgd(0.1))])
def test_several_gradients_act_as_their_sum(optimizer, shape):
    params, *terms = (tree(seed, np.float32, shape) for seed in range(4))
    total = fn.trees.map_leaves(lambda a, b, c: a + b + c, *terms)
    state = optimizer.init(params)
    assert bits(optimizer.step(params, state, *terms)[0]) == bits(optimizer.step(params, state, total)[0])


@pytest.mark.parametrize("shape", [(12, 5), (5, 12), (6, 2, 3, 3)])
def test_muon_maps_singular_values_by_its_polynomial(shape):
    gradient = np.random.default_rng(0).normal(size=shape)
    matrix = gradient.reshape(shape[0], -1) if len(shape) == 4 else gradient.T  # a row for each output
    left, values, right = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    expected = -0.1 * (left * values) @ right * max(1, matrix.shape[0] / matrix.shape[1]) ** 0.5
    params, _ = after(optim.muon(0.1), {"w": np.zeros(shape)}, [{"w": gradient}])
    close(params["w"], expected.reshape(shape) if len(shape) == 4 else expected.T)


def test_masks_freezing_and_leaves_without_a_gradient():
    zero = fn.trees.map_leaves(np.zeros_like, tree(0))
    optimizer = optim.chain(
        optim.sgd(1.0, weight_decay=0.5, decay_mask=optim.weights), optim.frozen(optim.layers("fc"))
    )
    params, _ = after(optimizer, tree(0) | {"running": np.ones((2, 2))}, [zero])
    close(params["fc2"]["weight"], tree(0)["fc2"]["weight"] / 2)
    close(params["fc2"]["bias"], tree(0)["fc2"]["bias"])
    assert bits(params["fc"]) == bits(tree(0)["fc"])
    assert (params["running"] == 1).all()


def test_clipping():
    params, grads = {"a": np.zeros(1), "b": np.zeros(1)}, {"a": np.array([3.0]), "b": np.array([-4.0])}
    for clip, expected in (
        (optim.clip_norm(1), [-0.6, 0.8]),
        (optim.clip_norm(9), [-3, 4]),
        (optim.clip_value(3.5), [-3, 3.5]),
    ):
        close(np.concatenate(list(after(optim.chain(clip, optim.sgd(1)), params, [grads])[0].values())), expected, 1e-6)


def test_the_average_weighs_recent_steps_more():
    optimizer, params = optim.chain(optim.sgd(1), optim.average(0.5)), {"w": np.array([10.0])}
    assert optim.averaged(params, optimizer.init(params))["w"] == 10
    close(optim.averaged(*after(optimizer, params, [{"w": np.ones(1)}] * 3))["w"], [(9 + 2 * 8 + 4 * 7) / 7])


@pytest.mark.parametrize("grads", [{"x": np.zeros(2)}, {"w": np.zeros(3)}, {"w": np.zeros(2, "f")}])
def test_gradients_must_match_the_params(grads):
    with pytest.raises(fn.InputError, match="the gradient of"):
        after(optim.sgd(1), {"w": np.zeros(2)}, [grads])


def test_the_state_must_be_this_optimizers():
    with pytest.raises(fn.InputError, match=r"the state has no mean\.fc\.weight"):
        optim.adam().step(tree(0), optim.sgd(1).init(tree(0)), tree(1))


def history(*errors):
    return [Epoch(number, number, 1.0, 0.0, 0.0, 0.0, float(error)) for number, error in enumerate(errors, 1)]


def test_the_plateau_rule_and_early_stopping():
    rows = history(5, 4, 4, 6, 3, 3, 3, 3, 3, 3, 3)
    assert [schedules.cuts(rows[:n]) for n in range(12)] == [0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 3, 3]
    assert [schedules.stalled(rows[:n], 2) for n in range(7)] == [False] * 4 + [True, False, False]


def _adam(w, g, t, m=0, v=0):
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    return w - 0.1 * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8), m, v


# (w, g, t, *slots) -> (w, *slots), at a rate of 0.1 and a weight decay of 0.2
EQUATIONS = {
    "sgd": lambda w, g, t: (w - 0.1 * (g + 0.2 * w),),
    "momentum": lambda w, g, t, v=0: (w + (v := 0.9 * v - 0.1 * (g + 0.2 * w)), v),
    "nesterov": lambda w, g, t, v=0: (w - 0.1 * ((g := g + 0.2 * w) + 0.9 * (v := 0.9 * v + g)), v),
    "adagrad": lambda w, g, t, s=0: (w - 0.1 * (g := g + 0.2 * w) / (np.sqrt(s := s + g * g) + 1e-10), s),
    "rmsprop": lambda w, g, t, s=0: (w - 0.1 * (g := g + 0.2 * w) / (np.sqrt(s := 0.99 * s + 0.01 * g * g) + 1e-8), s),
    "adam": lambda w, g, t, *slots: _adam(w, g + 0.2 * w, t, *slots),
    "adamw": lambda w, g, t, *slots: _adam(w - 0.1 * 0.2 * w, g, t, *slots),
}


@pytest.mark.parametrize("name", EQUATIONS)
def test_each_optimizer_follows_its_papers_equations(name):
    (start, *gradients), slots = np.random.default_rng(0).normal(size=(6, 7)), []
    params, w = (
        after(getattr(optim, name)(0.1, weight_decay=0.2), {"w": start}, [{"w": g} for g in gradients])[0],
        start,
    )
    for t, g in enumerate(gradients, 1):
        w, *slots = EQUATIONS[name](w, g, t, *slots)
    close(params["w"], w)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (schedules.step(1.0, 2, 0.5), [1, 1, 0.5, 0.5, 0.25]),
        (schedules.exponential(1.0, 0.5), [1, 0.5, 0.25]),
        (schedules.cosine(1.0, 3), [1, 0.75, 0.25, 0, 0]),
        (schedules.one_cycle(1.0, 5, 0.6), [0.04, 0.52, 1, 0.500002, 4e-6]),
    ],
)
def test_schedules(schedule, rates):
    close([schedule(step) for step in range(len(rates))], rates)


SIGN = optim.piece(lambda direction, leaf: (np.sign(direction),))
OWN_SGD = optim.piece(lambda direction, leaf: (-0.1 * direction,))
SECOND = optim.layers("fc2")


@pytest.mark.parametrize(
    "optimizer",
    [
        optim.chain(optim.clip_norm(10), optim.where(SECOND, optim.sgd(0.1))),
        optim.chain(optim.where(SECOND, optim.adam()), optim.average()),
        optim.chain(optim.decay(0.1), optim.clip_value(1), optim.velocity(0.9), optim.where(SECOND, optim.descend(1))),
        optim.chain(SIGN, optim.where(SECOND, optim.sgd(0.1))),
        optim.chain(SIGN, optim.decay(0.1), optim.where(SECOND, optim.sgd(0.1))),
        optim.chain(optim.clip_norm(10), optim.where(SECOND, OWN_SGD)),
    ],
)
def test_layers_that_nothing_descends_on_stay_as_they_are(optimizer):
    params, state = after(optimizer, tree(0), [tree(1)] * 2)
    assert bits(params["fc"]) == bits(optim.averaged(params, state)["fc"]) == bits(tree(0)["fc"])
    assert np.vdot(params["fc2"]["weight"] - tree(0)["fc2"]["weight"], tree(1)["fc2"]["weight"]) < 0


def test_a_users_piece_may_be_the_one_that_descends():
    params, _ = after(optim.chain(OWN_SGD, optim.where(SECOND, optim.clip_value(1))), tree(0), [tree(1)])
    close(params["fc"]["bias"], tree(0)["fc"]["bias"] - 0.1 * tree(1)["fc"]["bias"])
    with pytest.raises(fn.InputError, match="descends=True"):
        optim.chain(SIGN, optim.where(SECOND, OWN_SGD)).init(tree(0))
    with pytest.raises(fn.InputError, match=r"descend\(lr\)"):
        optim.velocity(0.9).init(tree(0))


@pytest.mark.parametrize("selector", [optim.layers("fc", "fc_2"), optim.other_than(optim.layers("fc_2"))])
def test_a_mistyped_layer_is_refused(selector):
    frozen = optim.chain(optim.sgd(1), optim.frozen(selector))
    for optimizer in (frozen, optim.adamw(decay_mask=selector), optim.muon(on=selector)):
        with pytest.raises(fn.InputError, match=r"no layer fc_2 .* there are fc, fc2$"):
            optimizer.init(tree(0))


@pytest.mark.parametrize("name", NAMES)
def test_two_descents_on_one_leaf_are_refused(name):
    make = getattr(optim, name)
    with pytest.raises(fn.InputError, match=r"two optimizers descend on fc2\.weight.*other_than"):
        optim.chain(make(0.1), optim.where(SECOND, make(0.01))).init(tree(0))
    apart = optim.chain(optim.where(optim.other_than(SECOND), make(0.1)), optim.where(SECOND, make(0.01)))
    assert bits(after(apart, tree(0), [tree(1)])[0]["fc"]) == bits(after(make(0.1), tree(0), [tree(1)])[0]["fc"])


@pytest.mark.parametrize("descent", [optim.sgd(0.1), OWN_SGD])
@pytest.mark.parametrize(
    "piece", [optim.decay(0.1), optim.scale_by_adam(), optim.scale_by_rms(0.9, 1e-8), optim.orthogonalize()]
)
def test_a_piece_that_needs_the_gradient_is_refused_after_the_descent(piece, descent):
    optim.chain(piece, descent, optim.velocity(0.9), optim.clip_value(1)).init(tree(0))
    with pytest.raises(fn.InputError, match=r"needs the gradient of fc\.weight, but comes after the descent"):
        optim.chain(descent, piece).init(tree(0))


@pytest.mark.parametrize("pieces", list(permutations([optim.adamw(0.1), optim.frozen(SECOND), optim.average(0.5)])))
def test_freezing_and_averaging_are_right_in_any_order(pieces):
    first, second = (after(optim.adamw(0.1), tree(0), [tree(1)] * steps)[0]["fc"]["weight"] for steps in (1, 2))
    params, state = after(optim.chain(*pieces), tree(0), [tree(1)] * 2)
    close(params["fc"]["weight"], second)
    close(optim.averaged(params, state)["fc"]["weight"], (first + 2 * second) / 3)
    assert bits(params["fc2"]) == bits(optim.averaged(params, state)["fc2"]) == bits(tree(0)["fc2"])


def test_leaves_get_the_same_bits_together_as_alone():
    generator, optimizer = np.random.default_rng(0), fn.optim.adamw(0.1, decay_mask=fn.optim.weights)
    shapes = {"a": ((), "f"), "b": ((3,), "d"), "c": ((2, 5), "f"), "d": ((7,), "f"), "e": ((90, 90), "f")}
    params, grads = ({name: generator.normal(size=s).astype(t) for name, (s, t) in shapes.items()} for _ in range(2))
    together, _ = optimizer.step(params, optimizer.init(params), grads)
    for name, leaf in params.items():
        alone, _ = optimizer.step({name: leaf}, optimizer.init({name: leaf}), {name: grads[name]})
        assert (together[name].shape, together[name].tobytes()) == (leaf.shape, alone[name].tobytes())
