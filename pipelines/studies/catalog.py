"""The six studies of AlexNet's ideas, all on Tiny-AlexNet."""

from functools import partial
from typing import Any

import fnnet as fn
from pipelines.studies.design import Arm, Condition, Study

FIVE = (0, 1, 2, 3, 4)
SUBSET = Condition("5,000 images", 5000, 20, FIVE)


def _tiny(name: str, **options: Any) -> Arm:
    return Arm(name, partial(fn.models.tiny_alexnet, **options))


_STUDIES = (
    Study(
        "dropout",
        [_tiny("none", dropout=0.0), _tiny("AlexNet's"), _tiny("inverted", inverted=True)],
        [Condition("all images", None, 8), Condition("1,000 images", 1000, 100, FIVE)],
        "Does dropout reduce overfitting?",
    ),
    Study(
        "optimizers",
        [
            Arm("SGD", optimizer=fn.optim.sgd, rates=(0.03, 0.1, 0.3, 1.0)),
            Arm("momentum", optimizer=fn.optim.momentum, rates=(0.01, 0.03, 0.1, 0.3)),
            Arm("Adam", optimizer=fn.optim.adam, rates=(0.0003, 0.001, 0.003, 0.01)),
        ],
        [Condition("all images", None, 5)],
        "How do SGD, momentum and Adam compare, each at its best rate?",
    ),
    Study(
        "activation",
        [_tiny("ReLU"), _tiny("tanh", activation=fn.tanh()), _tiny("sigmoid", activation=fn.sigmoid())],
        [SUBSET],
        "Does ReLU train faster than saturating activations?",
    ),
    Study(
        "pooling",
        [_tiny("2×2, apart", overlap=False), _tiny("3×3, overlapping")],
        [SUBSET],
        "Do overlapping pools lower the error?",
    ),
    Study(
        "lrn",
        [_tiny("none"), _tiny("paper's alpha", norm=fn.lrn()), _tiny("alpha × 255²", norm=fn.lrn(alpha=1e-4 * 255**2))],
        [SUBSET],
        "Does local response normalisation lower the error?",
    ),
    Study(
        "init",
        [_tiny("He"), _tiny("paper's", init=fn.init.gaussian, bias=1.0)],
        [Condition("pixels in 0-1", 5000, 20, FIVE), Condition("pixels in 0-255, centred", 5000, 20, FIVE, 255.0)],
        "Is He's initialisation better than the paper's?",
    ),
)
STUDIES = {study.name: study for study in _STUDIES}
