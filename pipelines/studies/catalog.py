"""The studies of AlexNet's ideas. Each is a function of the data, because photos need longer runs than digits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from toolz import dissoc

import fnnet as fn
from fnnet.core.shapes import Shape
from pipelines.data.load import Data
from pipelines.settings.inputs import Inputs, behind
from pipelines.settings.photos import CENTRED, is_colour
from pipelines.studies.design import Arm, Condition, Study

SEEDS = (0, 1, 2, 3, 4)
RATES = (0.02, 0.04, 0.08)
PIXEL_SCALE = CENTRED["pixel_scale"]  # it gives centred pixels a deviation of about 1


def network(shape: Shape, classes: int, without: Sequence[str] = (), **options: Any) -> fn.Op:
    """A narrow Tiny-AlexNet with no dropout, which trains twice as fast. The layers named in `without` are left out."""
    narrow: dict[str, Any] = {"channels": (16, 32, 48, 48, 32), "hidden": (128, 128), "dropout": 0.0}
    return fn.chain(**dissoc(dict(fn.models.tiny_alexnet(shape, classes, **narrow | options).children), *without))


def warm_linear(rate: float, steps: int) -> fn.schedules.Schedule:
    """The rate rises for a tenth of the run, which keeps a high one from failing by chance, and then falls to zero."""
    return fn.schedules.linear(rate, steps, warmup=steps // 10)


def _arm(name: str, rates: Sequence[float] = RATES, control: str | None = None, **options: Any) -> Arm:
    return Arm(name, partial(network, **options), rates=rates, control=control)


def _condition(data: Data, images: int, epochs: int, target: float) -> Condition:
    name = f"{min(images, len(data.train)):,} images"
    return Condition(name, images, epochs, SEEDS, PIXEL_SCALE, target, sweep_share=0.5)


def _usual(data: Data) -> Condition:
    return _condition(data, 5000, 14, 0.5) if is_colour(data) else _condition(data, 4000, 8, 0.05)


def _overfitting(data: Data) -> Condition:
    """Few images for many epochs, so that the network learns them by heart unless something keeps it from that."""
    return _condition(data, 3000, 36, 0.5) if is_colour(data) else _condition(data, 1000, 40, 0.05)


_study = partial(Study, schedule=warm_linear)


def activation(data: Data) -> Study:
    """The question is speed, so photos get a longer run, and the runs of the sweep have the full length."""
    arms = [
        _arm("ReLU"),
        _arm("tanh", (0.01, 0.02, 0.04), activation=fn.tanh()),
        _arm("sigmoid", (0.08, 0.16, 0.32), activation=fn.sigmoid()),
    ]
    condition = replace(_condition(data, 8000, 15, 0.25) if is_colour(data) else _usual(data), sweep_share=1.0)
    return _study("activation", arms, [condition], "Does ReLU train faster than saturating activations?")


def lrn(data: Data) -> Study:
    """LRN does three things: it divides by a constant, it damps large values, and it makes channels compete.

    The paper's alpha is meant for pixels in 0-255, and the strong arm scales it to ours. Each has a control.
    """
    alpha = 1e-4 * (255 / PIXEL_SCALE) ** 2
    arms = [
        _arm("none"),
        _arm("constant", norm=fn.normalize(0.0, 2**-0.75)),
        _arm("paper's LRN", control="constant", norm=fn.lrn()),
        _arm("strong, no neighbours", norm=fn.lrn(size=1, alpha=5 * alpha)),
        _arm("strong LRN", control="strong, no neighbours", norm=fn.lrn(alpha=alpha)),
    ]
    condition = replace(_usual(data), seeds=range(10) if is_colour(data) else SEEDS)  # the effect is a small one
    return _study("lrn", arms, [condition], "Does local response normalisation lower the error?")


def augmentation(data: Data) -> Study:
    """Every arm sees 7/8 of each side, as in the paper. The first sees the centre alone."""
    side = min(data.shape[1:]) * 7 // 8
    net = network((data.shape[0], side, side), len(data.classes))

    def arm(name: str, control: str | None = None, first: fn.Op | None = None, **inputs: Any) -> Arm:
        layers = Inputs(subtract_mean=True, pixel_scale=PIXEL_SCALE, **inputs).build(data.train, None)
        return Arm(name, behind({"cut": first or fn.random_crop(side)} | layers, net), rates=RATES, control=control)

    arms = [
        arm("none", first=fn.center_crop(side)),
        arm("crops"),
        arm("crops, mirrors", "crops", mirror=True),
        arm("crops, mirrors, colour", "crops, mirrors", mirror=True, color_noise=True),
    ]
    condition = replace(_overfitting(data), pixel_scale=None)  # the arms scale the pixels, after the colour noise
    return _study("augmentation", arms, [condition], "Do crops, mirrors and PCA colour noise reduce overfitting?")


def dropout(data: Data) -> Study:
    """AlexNet halves the outputs at inference. Inverted dropout doubles them in training instead."""
    arms = [_arm("none"), _arm("AlexNet's", dropout=0.5), _arm("inverted", dropout=0.5, inverted=True)]
    return _study("dropout", arms, [_overfitting(data)], "Does dropout reduce overfitting?")


def depth(data: Data) -> Study:
    """The third and fourth convolutions are equally wide, so removing either gives the same network."""
    arms = [
        _arm("five convolutions"),
        _arm("four", without=("conv4", "act4")),
        _arm("three", without=("conv3", "act3", "conv4", "act4")),
    ]
    return _study("depth", arms, [_usual(data)], "Does removing a middle convolution raise the error?")


def pooling(data: Data) -> Study:
    """Both pools have a stride of 2, so the maps have the same size in both arms."""
    arms = [_arm("2×2, apart", overlap=False), _arm("3×3, overlapping")]
    return _study("pooling", arms, [_usual(data)], "Do overlapping pools lower the error?")


def init(data: Data) -> Study:
    """The paper's initialisation was made for centred pixels in 0-255, so both scales are tried."""
    arms = [_arm("He"), _arm("paper's", init=fn.init.gaussian, bias=1.0)]
    scales = {"pixels of unit size": PIXEL_SCALE, "pixels in 0-255": 255.0}
    conditions = [replace(_usual(data), name=name, pixel_scale=scale) for name, scale in scales.items()]
    return _study("init", arms, conditions, "Is He's initialisation better than the paper's?")


def optimizers(data: Data) -> Study:
    """The paper uses momentum."""
    arms = [
        Arm("SGD", network, fn.optim.sgd, (0.1, 0.2, 0.4)),
        Arm("momentum", network, fn.optim.momentum, RATES),
        Arm("Adam", network, fn.optim.adam, (0.002, 0.004, 0.008)),
    ]
    return _study("optimizers", arms, [_usual(data)], "How do SGD, momentum and Adam compare, each at its best rate?")


STUDIES: dict[str, Callable[[Data], Study]] = {
    study.__name__: study for study in (activation, lrn, augmentation, dropout, depth, pooling, init, optimizers)
}
