"""Parity with PyTorch in float64, where it is installed."""

from functools import partial

import numpy as np
import pytest

import fnnet as fn
from fnnet import optim, schedules
from fnnet.trees import leaves
from tests.catalog import LOSSES, ROWS, arguments, kinds, name
from tests.helpers import close

torch = pytest.importorskip("torch")
functional = torch.nn.functional
from pipelines.benchmarks.torch_twin import LAYERS, Twin  # noqa: E402


def has_twin(op):
    return all(map(has_twin, op.children.values())) if op.children else op.kind in LAYERS


def compare(op, params, x, training=False):
    twin, tensor = Twin(op, params).train(training), torch.tensor(x, requires_grad=True)
    out, cache = op.forward(params, x, key=fn.key(0) if training else None)
    dout, expected = np.random.default_rng(1).normal(size=out.shape), twin(tensor)
    expected.backward(torch.tensor(dout))
    grads = op.backward(cache, dout)
    close(out, expected.detach().numpy())
    close(grads.x, tensor.grad.numpy(), 1e-7 if "hard_sigmoid" in kinds(op) else 1e-9)  # their 1 / 6 is a float32
    assert leaves(grads.params).keys() == {path for path, t in twin.tensors.items() if t.grad is not None}
    for path, gradient in leaves(grads.params).items():
        close(gradient, twin.tensors[path].grad.numpy())
    for path, value in leaves(op.track(params, cache)).items():
        close(value, twin.tensors[path].detach().numpy())


@pytest.mark.parametrize(("op", "shape"), [row for row in ROWS if has_twin(row[0])], ids=name)
def test_ops(op, shape):
    compare(op, *arguments(op, shape))


@pytest.mark.parametrize(
    ("op", "shape"),
    [
        (fn.batch_norm(momentum=0.3), (5, 6)),
        (fn.models.resnet(channels=(4, 6, 8)), (5, 1, 12, 12)),
        (fn.models.tiny_alexnet(dropout=0), (32, 1, 28, 28)),
        (fn.models.lenet5(), (16, 1, 28, 28)),
        pytest.param(fn.models.alexnet(dropout=0), (2, 3, 227, 227), marks=pytest.mark.slow),
    ],
    ids=name,
)
def test_networks_in_training(op, shape):
    compare(op, *arguments(op, shape), training=True)


def test_tiny_alexnet_on_digits_with_all_their_ties(mnist):
    model = fn.models.tiny_alexnet(algorithm="direct")
    compare(model, model.init(fn.key(0), (1, 28, 28), np.float64)[0], fn.data.to_float(mnist.test.images[:8], float))


def compare_loss(op, x, target):
    tensor, (value, cache) = torch.tensor(x, requires_grad=True), op.forward({}, (x, target))
    if op.kind == "softmax_cross_entropy":
        weights, smoothing = op.settings["class_weights"], op.settings["label_smoothing"]
        weight = None if weights is None else tensor.new_tensor(weights)
        theirs = partial(functional.cross_entropy, weight=weight, label_smoothing=smoothing)
    else:
        theirs = functional.mse_loss if op.kind == "mean_squared_error" else functional.binary_cross_entropy_with_logits
    expected = theirs(tensor, torch.tensor(target))
    (0.7 * expected).backward()
    close(value, expected.item())
    close(op.backward(cache, 0.7).x, tensor.grad.numpy())


@pytest.mark.parametrize(("op", "shape"), LOSSES, ids=name)
def test_losses(op, shape):
    compare_loss(op, *arguments(op, shape)[1])


@pytest.mark.parametrize("shape", [(7, 3), (2, 3, 3, 4)])
@pytest.mark.parametrize("weights", [None, np.array([0.2, 1, 3])])
@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_cross_entropy_with_every_kind_of_target(shape, weights, smoothing):
    op, generator = fn.softmax_cross_entropy(label_smoothing=smoothing, class_weights=weights), np.random.default_rng(0)
    x, soft = generator.normal(size=shape), generator.uniform(size=shape)
    compare_loss(op, x, soft.argmax(axis=1))
    compare_loss(op, x, soft / soft.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("size", [(5, 4), (13, 20)])
def test_resize(size):
    x = np.random.default_rng(0).normal(size=(2, 3, 9, 8))
    close(
        fn.resize(size).forward({}, x)[0],
        functional.interpolate(torch.tensor(x), size, mode="bilinear", antialias=True).numpy(),
    )


@pytest.mark.parametrize(
    ("ours", "theirs", "tolerance"),
    [
        (optim.sgd, torch.optim.SGD, 1e-9),
        (optim.momentum, partial(torch.optim.SGD, momentum=0.9), 1e-9),
        (optim.nesterov, partial(torch.optim.SGD, momentum=0.9, nesterov=True), 1e-9),
        (optim.adagrad, torch.optim.Adagrad, 1e-9),
        (optim.rmsprop, torch.optim.RMSprop, 1e-9),
        (optim.adam, torch.optim.Adam, 1e-9),
        (optim.adamw, torch.optim.AdamW, 1e-9),
        (optim.muon, getattr(torch.optim, "Muon", None), 0.03),  # theirs orthogonalises in bfloat16
    ],
)
def test_optimizers(ours, theirs, tolerance):
    if theirs is None:
        pytest.skip("this PyTorch has no Muon")
    start, *gradients = np.random.default_rng(0).normal(size=(9, 6, 20))
    params, tensor = {"w": start}, torch.tensor(start.T, requires_grad=True)
    ours, theirs = ours(0.03, weight_decay=0.1), theirs([tensor], lr=0.03, weight_decay=0.1)
    state = ours.init(params)
    for gradient in gradients:
        params, state = ours.step(params, state, {"w": gradient})
        tensor.grad = torch.tensor(gradient.T)
        theirs.step()
    close(params["w"] - start, tensor.detach().numpy().T - start, tolerance)


@pytest.mark.parametrize(
    ("ours", "name", "options"),
    [
        (schedules.step(0.5, 7), "StepLR", {"step_size": 7}),
        (schedules.exponential(0.5, 0.9), "ExponentialLR", {"gamma": 0.9}),
        (schedules.cosine(0.5, 30), "CosineAnnealingLR", {"T_max": 30}),
        (schedules.linear(0.5, 30), "LinearLR", {"start_factor": 1, "end_factor": 0, "total_iters": 30}),
        (schedules.one_cycle(0.5, 30), "OneCycleLR", {"max_lr": 0.5, "total_steps": 30}),
    ],
)
def test_schedules(ours, name, options):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.5)
    theirs = getattr(torch.optim.lr_scheduler, name)(optimizer, **options)
    for step in range(30):
        assert ours(step) == pytest.approx(theirs.get_last_lr()[0], rel=1e-9)
        optimizer.step()
        theirs.step()
