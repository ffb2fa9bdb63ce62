"""The settings of the network, and the table of models."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.shapes import Shape
from pipelines.settings.group import CUSTOM, SHARE, Group, setting


class Model(NamedTuple):
    """A row of `MODELS`.

    make:     called as `make(input_shape, classes, **options)`. A setting applies if it has a keyword for it.
    smallest: the side of the smallest image that it takes.
    example:  the input shape and the number of classes that `fnnet summary` shows when it is given no data.
    """

    make: Callable[..., fn.Op]
    smallest: int = 1
    example: tuple[Shape, int] = ((1, 28, 28), 10)


MODELS = {
    "tiny_alexnet": Model(fn.models.tiny_alexnet, 11),
    "alexnet": Model(fn.models.alexnet, 67, ((3, 227, 227), 1000)),
    "lenet5": Model(fn.models.lenet5, 12),
    "mlp": Model(fn.models.mlp),
    "resnet": Model(fn.models.resnet, 4),
    "quicknet": Model(fn.models.quicknet, 4),
    "deepnet": Model(fn.models.deepnet, 4),
    "resnet18": Model(fn.models.resnet18, example=((3, 224, 224), 1000)),
    "mobilenet_v3_small": Model(fn.models.mobilenet_v3_small, example=((3, 224, 224), 1000)),
    "photonet": Model(fn.models.photonet, 8, ((3, 28, 28), 10)),
}
ACTIVATIONS = ("relu", "leaky_relu", "gelu", "tanh", "sigmoid")
# For each setting, the keywords of a model's function that its value stands for.
KEYWORDS: dict[str, dict[str, Callable[[Any], Any]]] = {
    "dropout": {"dropout": float},
    "inverted": {"inverted": bool},
    "activation": {"activation": lambda name: getattr(fn, name)()},
    "pool": {"pool": lambda name: getattr(fn, f"{name}_pool")},
    "overlap": {"overlap": bool},
    "lrn": {"norm": lambda _: fn.lrn()},
    "init": {"init": lambda name: getattr(fn.init, name), "bias": lambda name: float(name == "gaussian")},
}


@dataclass(frozen=True)
class Network(Group):
    """A row of `MODELS`, and its options."""

    model: str = setting("tiny_alexnet", "the network", choices=(*MODELS, CUSTOM))
    dropout: float | None = setting(None, "the share of units dropped", SHARE)
    inverted: bool | None = setting(None, "inverted dropout instead of AlexNet's")
    activation: str | None = setting(None, "the nonlinearity", choices=ACTIVATIONS)
    pool: str | None = setting(None, "Tiny-AlexNet's kind of pooling", choices=("max", "avg"))
    overlap: bool | None = setting(None, "whether Tiny-AlexNet's pools overlap")
    lrn: bool = setting(False, "local response normalisation in Tiny-AlexNet")
    init: str | None = setting(None, "gaussian is the paper's, biases too", choices=("he", "xavier", "gaussian"))

    def unused(self) -> dict[str, str]:
        if self.model == CUSTOM:
            return dict.fromkeys(KEYWORDS, "your own model")
        taken = inspect.signature(MODELS[self.model].make).parameters.keys()
        return {name: f"--model {self.model}" for name, keywords in KEYWORDS.items() if keywords.keys() - taken}

    def build(self, shape: Shape, classes: int) -> fn.Op:
        """The named model, for inputs of `shape`."""
        model = MODELS[self.model]
        require(
            min(shape[1:], default=model.smallest) >= model.smallest,
            f"--model {self.model} needs images of at least {model.smallest}×{model.smallest} pixels; "
            f"--image-size enlarges them, and --model mlp takes any size",
        )
        options = {
            keyword: convert(value)
            for own in fields(self)
            if (value := getattr(self, own.name)) is not own.default
            for keyword, convert in KEYWORDS.get(own.name, {}).items()
        }
        return model.make(shape, classes, **options)
