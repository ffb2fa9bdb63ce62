"""The step, the folds and the models."""

import pickle
import tracemalloc
from functools import reduce

import numpy as np
import pytest
from threadpoolctl import threadpool_limits
from toolz import last

import fnnet as fn
from tests.helpers import CUBE, bits, close

XENT, SGD = fn.softmax_cross_entropy(), fn.optim.sgd(0.1)
SMALL = fn.chain(
    conv=fn.conv2d(4, 5, stride=3), act=fn.relu(), flat=fn.flatten(), drop=fn.dropout(0.2), fc=fn.affine(10)
)


def start(model, optimizer=SGD, **options):
    return fn.initial_state(model, optimizer, (1, 28, 28), seed=0, **options)


def batch(mnist, count, dtype=np.float32):
    return fn.data.to_float(mnist.train.images[:count], dtype), mnist.train.labels[:count]


@pytest.mark.parametrize("shards", [1, 2, 3])
def test_shards_of_any_size_add_up_to_the_batch(mnist, shards):
    model = fn.chain(flat=fn.flatten(), cube=CUBE, fc=fn.affine(10))
    state, (x, labels) = start(model, dtype=np.float64), batch(mnist, 37, np.float64)
    logits, cache = model.forward(state.params, x)
    loss, loss_cache = XENT.forward({}, (logits, labels))
    grads = model.backward(cache, XENT.backward(loss_cache, 1.0).x).params
    end = fn.train_step(model, XENT, SGD, shards=shards)(state, (x, labels))
    fn.trees.map_leaves(lambda new, old, grad: close(new, old - 0.1 * grad), end.params, state.params, grads)
    assert end.tally == (37, pytest.approx(37 * loss), (logits.argmax(1) != labels).sum())


@pytest.mark.parametrize("shards", [None, 5])
def test_workers_blas_threads_and_pickling_leave_the_bits_alone(mnist, shards):
    model, optimizer, ends = fn.models.tiny_alexnet(), fn.optim.muon(), []
    for workers, travel in ((1, lambda state: state), (3, lambda state: pickle.loads(pickle.dumps(state)))):
        step, state = fn.train_step(model, XENT, optimizer, shards=shards, workers=workers), start(model, optimizer)
        with threadpool_limits(workers):
            for images in fn.batches(mnist.train[:150], 64, seed=0):
                state = step(travel(state), images)
        ends.append(bits(state.params))
    assert ends[0] == ends[1]


def test_masks_differ_by_step_shard_and_layer(mnist):
    masks = []

    def record(params, x, key=None):
        masks.append(fn.dropout(0.5).forward({}, np.ones((8, 50)), key=key)[0].tobytes())
        return x, None

    spy = fn.Op(record, lambda _, dout: fn.Grads(dout))
    model = fn.chain(a=spy, inner=fn.chain(a=spy), b=spy, rest=SMALL)
    state = start(model)
    masks.clear()
    reduce(fn.train_step(model, XENT, SGD), [batch(mnist, 32)] * 2, state)
    assert len(set(masks)) == len(masks) == 3 * 2 * 2


def test_switching_a_layer_off_leaves_the_other_streams(mnist):
    ends = []
    for model in (SMALL, fn.chain(shift=fn.random_shift(0), **SMALL.children)):
        ends.append(bits(fn.train_step(model, XENT, SGD)(start(model), batch(mnist, 32)).params))
    assert ends[0] == ends[1]


def test_running_statistics_are_pooled_over_shards_and_never_decayed(mnist):
    model = fn.chain(block=fn.residual(fn.chain(norm=fn.batch_norm(momentum=0.5))), rest=SMALL)
    optimizer, (x, labels) = fn.optim.momentum(0.1, weight_decay=0.5), batch(mnist, 35, np.float64)
    x = x + np.arange(35)[:, None, None, None]
    end = fn.train_step(model, XENT, optimizer, shards=3)(start(model, optimizer, dtype=np.float64), (x, labels))
    close(end.params["block"]["body"]["norm"]["running_mean"], [x.mean() / 2])
    close(end.params["block"]["body"]["norm"]["running_var"], [(1 + x.var(ddof=1)) / 2])


def test_fit_is_the_plain_fold_and_goes_on_from_anywhere(mnist):
    train, validation = mnist.train[:100], mnist.validation[:50]

    def fit(progress):
        return fn.fit(SMALL, XENT, SGD, progress, train, validation, batch_size=32, epochs=3)

    stream = list(fit(fn.Progress(start(SMALL))))
    plain = reduce(fn.train_step(SMALL, XENT, SGD), fn.batches(train, 32, seed=0, epochs=3), start(SMALL))
    assert bits(stream[-1].state.params) == bits(plain.params)
    assert [row.steps for row in stream[-1].history] == [4, 8, 12]
    assert np.mean([row.train_loss for row in stream[-1].history]) == pytest.approx(plain.tally.loss)
    for middle in stream[2:5]:
        end = last(fit(middle))
        assert (bits(end.state.params), end.history) == (bits(plain.params), stream[-1].history)


def test_fit_cuts_the_rate_and_stops_early(mnist):
    still, data = fn.optim.sgd(0.0), mnist.train[:16]
    options = {"batch_size": 16, "epochs": 20, "plateau": 1, "early_stopping": 5}
    history = last(fn.fit(SMALL, XENT, still, fn.Progress(start(SMALL)), data, data, **options)).history
    assert [row.rate_scale for row in history] == pytest.approx([1, 1, 0.1, 0.01, 0.001, 0.001])


def test_divergence_names_the_layer(mnist):
    state = start(SMALL)
    broken = state.params | {"fc": state.params["fc"] | {"bias": np.full(10, np.nan, "f")}}
    with pytest.raises(fn.DivergedError, match="nan at step 1, first in layer fc"):
        fn.train_step(SMALL, XENT, SGD)(state._replace(params=broken), batch(mnist, 32))


def test_evaluate_counts_every_sample_once(mnist):
    params, (x, labels) = start(SMALL).params, batch(mnist, 301)
    logits, score = SMALL.forward(params, x)[0], fn.evaluate(SMALL, XENT, params, mnist.train[:301])
    close(fn.apply(SMALL, params, x), logits, 1e-5)
    assert (score.samples, score.error) == (301, (logits.argmax(1) != labels).mean())
    assert score.loss == pytest.approx(XENT.forward({}, (logits, labels))[0], rel=1e-5)


def test_a_few_images_give_the_logits_of_many(mnist):
    model, (x, _) = fn.models.tiny_alexnet(), batch(mnist, 40, np.float64)
    params = start(model, dtype=np.float64).params
    close(fn.apply(model, params, x[:2]), fn.apply(model, params, x)[:2])


def test_inference_memory_does_not_grow_with_the_images(mnist):
    params, peaks = start(SMALL).params, []
    for count in (128, 1280, 12_800):
        tracemalloc.start()
        fn.evaluate(SMALL, XENT, params, mnist.train[:count], workers=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize(
    ("model", "shape", "count"),
    [
        (fn.models.tiny_alexnet(), (1, 28, 28), 520_746),
        (fn.models.tiny_alexnet(first_kernel=5), (1, 28, 28), 521_002),
        (fn.models.lenet5(), (1, 28, 28), 61_706),
        (fn.models.mlp(), (1, 28, 28), 669_706),
        (fn.models.alexnet(), (3, 227, 227), 60_965_224),
    ],
)
def test_parameter_counts(model, shape, count):
    assert sum(row.parameters for row in fn.summarize(model, shape)) == count


@pytest.mark.parametrize("name", sorted(set(fn.models.__all__) - {"alexnet"}))
@pytest.mark.parametrize("shape", [(3, 32, 32), (1, 16, 21)])
def test_models_fit_other_images(name, shape):
    assert getattr(fn.models, name)(shape, 7).init(fn.key(0), shape)[1] == (7,)


def test_pooling_before_relu_is_the_same_function(mnist):
    model = fn.models.tiny_alexnet(algorithm="direct")
    names = list(model.children)
    for index in (1, 2, 5):
        place = names.index(f"pool{index}")
        names[place : place + 2] = f"act{index}", f"pool{index}"
    params, (x, _), found = start(model, dtype=np.float64).params, batch(mnist, 4, np.float64), []
    for net in (model, fn.chain(**{name: model.children[name] for name in names})):
        out, cache = net.forward(params, x, key=fn.key(0))
        found.append({"out": out, **net.backward(cache, out)._asdict()})
    fn.trees.map_leaves(close, *found)


def test_the_stream_gives_each_steps_loss_and_the_ends_of_epochs(mnist):
    stream = list(fn.fit(SMALL, XENT, SGD, fn.Progress(start(SMALL)), mnist.train[:96], batch_size=32, epochs=2))
    assert [progress.epoch_ended for progress in stream] == [False, False, True] * 2
    assert np.mean([progress.loss for progress in stream[3:]]) == pytest.approx(stream[-1].history[1].train_loss)


@pytest.mark.parametrize("optimizer", [fn.optim.adam(), fn.optim.muon()], ids=["adam", "muon"])
def test_all_that_a_user_may_save_is_in_c_order(mnist, optimizer):
    model, (x, labels) = fn.models.lenet5(), batch(mnist, 32)
    end = fn.train_step(model, XENT, optimizer)(start(model, optimizer), (x, labels))
    maps = fn.apply(model.children["conv1"], end.params["conv1"], x)
    everything = {"params": end.params, "state": end.opt_state, "maps": maps, **fn.activations(model, end.params, x)}
    assert all(leaf.flags.c_contiguous for leaf in fn.trees.leaves(everything).values())


@pytest.mark.parametrize("model", [fn.models.lenet5, fn.models.tiny_alexnet])
def test_only_relu_comes_after_its_pool(model):
    assert " act1 pool1 " in " ".join(model(activation=fn.gelu()).children)
