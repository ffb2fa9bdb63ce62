"""Looking inside a model: how it prints, its parts, its activations and its gradient norms."""

import numpy as np
import pytest

import fnnet as fn
from tests.helpers import bits

XENT, SGD = fn.softmax_cross_entropy(), fn.optim.sgd(0.1)
NET = fn.chain(
    stem=fn.frozen(fn.conv2d(3, 3)),
    block=fn.residual(fn.chain(conv=fn.conv2d(3, 3, padding=1), act=fn.tanh())),
    flat=fn.flatten(),
    fc=fn.affine(4),
)
STATE = fn.initial_state(NET, SGD, (1, 6, 6), seed=0, dtype=np.float64)
X, LABELS = np.random.default_rng(0).normal(size=(37, 1, 6, 6)), np.arange(37) % 4


@pytest.mark.parametrize("loss", [XENT, XENT.but(is_mean=False)])
@pytest.mark.parametrize("shards", [1, 3])
def test_gradient_norms_are_those_of_the_whole_batch_before_clipping(loss, shards):
    _, grads = fn.loss_and_grads(NET, XENT, STATE.params, (X, LABELS))
    layers = {"block.body.conv": grads["block"]["body"]["conv"], "fc": grads["fc"]}
    expected = {name: np.sqrt((own["weight"] ** 2).sum() + (own["bias"] ** 2).sum()) for name, own in layers.items()}
    optimizer = fn.optim.chain(fn.optim.clip_norm(1e-3), SGD)
    state = fn.train_step(NET, loss, optimizer, shards=shards, grad_norms=True)(STATE, (X, LABELS))
    assert dict(state.grad_norms) == pytest.approx(expected)


def test_gradient_norms_come_only_when_asked_for_and_change_nothing():
    plain, watched = (
        list(fn.fit(NET, XENT, SGD, fn.Progress(STATE), fn.Dataset(X, LABELS), batch_size=20, epochs=2, grad_norms=ask))
        for ask in (False, True)
    )
    assert [progress.grad_norms for progress in plain] == [None] * 4
    assert len({progress.grad_norms["fc"] for progress in watched}) == 4
    assert bits(plain[-1].state.params) == bits(watched[-1].state.params)


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_gradient_norms_neither_vanish_nor_overflow_and_keep_a_layers_nested_params_together(size):
    model = fn.chain(own=fn.each(fn.Op(lambda params, x: (x, None), lambda _, dout: fn.Grads(dout))))
    grads = {"own": {"a": {"w": np.float32([3 * size])}, "b": np.float32([4 * size])}}
    assert dict(fn.grad_norms(model, grads)) == {"own": pytest.approx(5 * size, abs=0, rel=1e-6)}


def test_a_model_prints_as_the_call_that_makes_it():
    assert str(NET).splitlines()[:5] == [
        "chain(",
        "    stem=frozen(conv2d(channels=3, kernel=3)),",
        "    block=residual(",
        "        body=chain(",
        "            conv=conv2d(channels=3, kernel=3, padding=1),",
    ]
    for model in (NET, fn.models.alexnet(), fn.models.resnet(), fn.each(fn.affine(2, bias=False))):
        assert _fields(eval(repr(model), vars(fn) | vars(fn.init))) == _fields(model)


def _fields(op):
    return op.kind, op.is_frozen, op.settings, [(name, _fields(child)) for name, child in op.children.items()]


def test_users_ops_and_combinators_print_and_their_text_stays_text():
    own = fn.Op(*fn.relu().definition[:2], kind="<i>", settings={"mask": np.zeros((40, 40)), "table": {"a": "<u>"}})
    model = fn.combinator(max, max, {"<b>": own}, "gate")
    assert repr(model) == "gate(\n    <b>=<i>(mask=float64 (40, 40), table=FrozenDict({'a': '<u>'})),\n)"
    html = model._repr_html_() + fn.freeze({"<s>": X})._repr_html_()
    assert all(f"&lt;{tag}&gt;" in html and f"<{tag}>" not in html for tag in "bius")
    assert model["<b>"] is model[0] is own


def test_values_print_as_names_and_shapes():
    assert "block.body.conv.weight  float64 (3, 3, 3, 3)" in repr(STATE)
    assert "block.body.act" in repr(fn.activations(NET, STATE.params, X))
    assert repr(data := fn.Dataset((X, X), LABELS.astype(np.uint8))).endswith("6, 6)), labels=uint8 (37,))")
    assert "0 to 3" in data._repr_html_()
    assert "0 samples" in data[:0]._repr_html_()
    assert str(fn.summarize(NET, (1, 6, 6))).split()[-3:] == ["total", "310", "1,920"]


def test_layers_are_found_by_name_and_position():
    assert NET["fc"] is NET[-1] is NET[np.int64(3)] is list(NET)[3] is NET.children["fc"]
    twins = fn.chain(both=fn.each(NET))
    for name in fn.activations(twins, {"both": STATE.params}, (X, X)):
        assert name in twins
        assert twins[name] is NET[name.removeprefix("both.")]
    assert not any(name in NET for name in ("conv", "fc.weight", "block.act"))
    assert fn.frozen(NET)["block.body"].is_frozen and fn.frozen(NET)[1:].is_frozen


@pytest.mark.parametrize("cut", [1, -1, "block", "flat"])
def test_slices_make_up_the_model_on_its_own_params(cut):
    middle = fn.apply(NET[:cut], STATE.params, X)
    assert len(NET[:cut]) + len(NET[cut:]) == len(NET)
    assert (fn.apply(NET[cut:], STATE.params, middle) == fn.apply(NET, STATE.params, X)).all()
    after = fn.train_step(NET[cut:], XENT, SGD)(STATE, (middle, LABELS))
    assert bits(after.params["fc"]) == bits(fn.train_step(NET, XENT, SGD)(STATE, (X, LABELS)).params["fc"])


@pytest.mark.parametrize(
    ("op", "place", "error", "words"),
    [
        (NET, "head", KeyError, "has stem, block, flat, fc"),
        (NET, slice("head"), KeyError, "no layer head"),
        (NET, 4, IndexError, "has 4"),
        (NET, slice("stem"), fn.InputError, "no layers"),
        (NET, slice("block.body"), fn.InputError, "inside a layer"),
        (NET["block"], slice(1), fn.InputError, "only a chain"),
        (fn.relu(), 0, TypeError, "single layer"),
    ],
)
def test_a_place_that_does_not_exist_is_refused(op, place, error, words):
    with pytest.raises(error, match=words):
        op[place]


def test_an_op_is_true_and_one_object_to_numpy():
    assert fn.relu()
    for ops in ([NET, NET], [fn.relu(), fn.tanh()]):
        assert np.array(ops).tolist() == ops


def test_saliency_is_the_slope_of_the_chosen_score():
    direction, rows = np.random.default_rng(1).normal(size=X.shape), np.arange(len(X))
    ahead, behind = (fn.apply(NET, STATE.params, X + step * direction) for step in (1e-6, -1e-6))
    for labels, chosen in ((LABELS, LABELS), (2, 2), (None, ahead.argmax(axis=1))):
        slopes = (fn.saliency(NET, STATE.params, X, labels) * direction).sum(axis=(1, 2, 3))
        assert slopes == pytest.approx((ahead - behind)[rows, chosen] / 2e-6, abs=1e-6)
    for labels in (-1, 4, [0, 1], 0.5):
        with pytest.raises(fn.InputError, match="from 0 to 3"):
            fn.saliency(NET, STATE.params, X, labels)
