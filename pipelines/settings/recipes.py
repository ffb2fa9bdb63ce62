"""From the few settings that a user chooses to all of them: the recipes, and the defaults that follow the data."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from fnnet.core.checks import require
from pipelines.data.load import Data
from pipelines.pictures.glyph_style import style_of
from pipelines.settings import photos
from pipelines.settings.group import flag
from pipelines.settings.network import MODELS
from pipelines.settings.update import OPTIMIZERS
from pipelines.settings.whole import Settings


class Recipe(NamedTuple):
    """Settings that go together. A small data set gets as many epochs as make `fewest_steps`.

    `for_colour(chosen, data)` gives the settings that differ for colour pictures.
    """

    settings: dict[str, Any]
    fewest_steps: int
    for_colour: Callable[[dict[str, Any], Data], dict[str, Any]] = lambda *_: {}


_MUON = {"optimizer": "muon", "schedule": "linear", "warmup": 0.05, "all_data": True, "decay_biases": False}
RECIPES = {
    "classic": Recipe({}, 1000, photos.for_classic),
    "fast": Recipe(_MUON | {
        "model": "quicknet", "epochs": 1, "batch_size": 240, "lr": 0.15, "momentum": 0.75, "weight_decay": 0.03,
        "label_smoothing": 0.1, "subtract_mean": True, "pixel_scale": 3.25,
    }, 200),
    "best": Recipe(_MUON | {
        "model": "deepnet", "epochs": 18, "lr": 0.02, "weight_decay": 0.05, "label_smoothing": 0.2, "warp": 1.2,
    }, 1000, photos.for_best),
    "finetune": Recipe({
        "optimizer": "adam", "lr": 4e-4, "weight_decay": 0.0, "schedule": "linear", "epochs": 3, "batch_size": 64,
        "label_smoothing": 0.1,
    }, 180),
}  # fmt: skip
PATIENCE_STEPS = 400  # the plateau rule waits at least this long
DECAY_STEPS = 1000  # a decaying rate takes at least this long to fall tenfold
GAUSSIAN = {"subtract_mean": True, "pixel_scale": 255.0}  # what the paper's initialisation assumes


def settings_for(chosen: dict[str, Any], data: Data | None = None) -> Settings:
    """The recipe's settings, overridden by the chosen ones. With the data, those that depend on it are filled in."""
    recipe = RECIPES.get(chosen.get("recipe", ""), RECIPES["classic"])
    defaults = recipe.settings | _for_pictures(recipe, chosen, data)
    if chosen.get("optimizer", defaults.get("optimizer")) != defaults.get("optimizer"):  # these were made for the other
        defaults = {name: value for name, value in defaults.items() if name not in ("lr", "weight_decay")}
    if chosen.get("recipe") == "best" and data is not None and _are_digits(data):
        defaults["strokes"] = 0.25
    if chosen.get("init") == "gaussian":
        defaults |= GAUSSIAN
    settings = Settings(**defaults | chosen)
    filled = _default_rate(settings)
    if data is not None:
        filled |= _lengths(settings, recipe, data) | _for_tiny_images(settings, data)
    settings = settings.changed(**{name: value for name, value in filled.items() if name not in chosen})
    return _without_unused(settings, chosen)


def _for_pictures(recipe: Recipe, chosen: dict[str, Any], data: Data | None) -> dict[str, Any]:
    if chosen.get("model") == "alexnet":
        return photos.for_alexnet(chosen, data)
    return {} if data is None else recipe.for_colour(chosen, data)


def _are_digits(data: Data) -> bool:
    """Whether the data is made like MNIST, and has its classes."""
    style = style_of(data.train.images) if data.classes == tuple("0123456789") and len(data.shape) == 3 else None
    return style is not None and style.centre is not None and style.ground == 0


def _default_rate(settings: Settings) -> dict[str, Any]:
    if settings.update.lr or settings.update.optimizer not in OPTIMIZERS:
        return {}
    return {"lr": OPTIMIZERS[settings.update.optimizer].rate / (10 if settings.network.model == "alexnet" else 1)}


def _lengths(settings: Settings, recipe: Recipe, data: Data) -> dict[str, Any]:
    """Learning takes steps, however few of them make an epoch. So the patiences grow with the number of epochs."""
    course, rates = settings.course, settings.rates
    steps = math.ceil((len(data.train) + len(data.validation) * course.all_data) / course.batch_size)
    epochs = max(course.epochs, math.ceil(recipe.fewest_steps / steps))
    return {
        "epochs": epochs,
        "patience": max(rates.patience, math.ceil(PATIENCE_STEPS / steps)),
        "decay_epochs": max(rates.decay_epochs, math.ceil(DECAY_STEPS / steps)),
    }


def _for_tiny_images(settings: Settings, data: Data) -> dict[str, Any]:
    """Images that are too small for the recipe's network go to dense layers."""
    model, shape = settings.network.model, settings.inputs.out_shape(data.shape, settings.reading.image_size)
    return {"model": "mlp"} if model in MODELS and min(shape[1:], default=0) < MODELS[model].smallest else {}


def _without_unused(settings: Settings, chosen: dict[str, Any]) -> Settings:
    """A chosen setting that would have no effect is refused, unless it was left off. A recipe's is dropped."""
    plain, unused = Settings(), settings.unused()
    for name in sorted(chosen.keys() & unused.keys()):
        is_off = chosen[name] is None or (not chosen[name] and chosen[name] == getattr(plain, name))
        require(is_off, f"{flag(name)} does not apply to {unused[name]}")
    return settings.changed(**{name: getattr(plain, name) for name in unused})
