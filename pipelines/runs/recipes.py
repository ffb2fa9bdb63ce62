"""The recipes: settings that go together."""

import math
from dataclasses import fields, replace
from typing import Any

from fnnet.core.checks import require
from pipelines.data.load import Data
from pipelines.runs.settings import Settings

_MUON = {"optimizer": "muon", "schedule": "linear", "all_data": True, "decay_biases": False}
RECIPES: dict[str, dict[str, Any]] = {
    "classic": {},
    "fast": _MUON | {
        "model": "quicknet", "epochs": 1, "batch_size": 240, "lr": 0.15, "momentum": 0.75, "weight_decay": 0.03,
        "warmup": 0.05,
        "label_smoothing": 0.1, "subtract_mean": True, "pixel_scale": 3.25,
    },
    "best": _MUON | {
        "model": "deepnet", "epochs": 18, "lr": 0.02, "weight_decay": 0.05, "warmup": 0.05, "label_smoothing": 0.2,
        "warp": 1.2,
    },
}  # fmt: skip
FEWEST_STEPS = {"fast": 200, "best": 1000}  # on a small data set, these recipes take more epochs
MOST_EPOCHS = 200
RATES = {
    "sgd": 0.1, "momentum": 0.01, "nesterov": 0.01, "adagrad": 0.01, "rmsprop": 0.001, "adam": 0.001, "adamw": 0.001,
    "muon": 0.02,
}  # fmt: skip
GAUSSIAN = {"subtract_mean": True, "pixel_scale": 255.0}  # what the paper's initialisation assumes


def _for_alexnet(chosen: dict[str, Any], data: Data | None) -> dict[str, Any]:
    """The paper's data pipeline. Its initialisation and rate need ImageNet's size; these learn a small folder too."""
    size, is_colour = chosen.get("image_size") or 256, data is not None and data.shape[0] == 3
    may_mirror = is_colour and data is not None and not all(map(str.isdigit, data.classes))
    return {
        "image_size": size, "crop": size * 227 // 256, "mirror": may_mirror, "ten_crop": may_mirror,
        "color_noise": is_colour, "subtract_mean": True, "pixel_scale": 4.0, "init": "he", "patience": 5,
    }  # fmt: skip


def settings_for(chosen: dict[str, Any], data: Data | None = None) -> Settings:
    """The recipe's settings, overridden by the chosen ones. With the data, those that depend on it are filled in."""
    unknown = chosen.keys() - {setting.name for setting in fields(Settings)}
    require(not unknown, f"there is no setting named {', '.join(sorted(unknown))}")
    name = chosen.get("recipe", "classic")
    recipe = dict(RECIPES.get(name, {}))
    if chosen.get("optimizer", recipe.get("optimizer")) != recipe.get("optimizer"):  # these two were made for the other
        recipe = {setting: value for setting, value in recipe.items() if setting not in ("lr", "weight_decay")}
    recipe |= _for_alexnet(chosen, data) if chosen.get("model") == "alexnet" else {}
    recipe |= GAUSSIAN if chosen.get("init") == "gaussian" else {}
    settings, filled = Settings(**recipe | chosen), dict[str, Any]()
    if settings.lr is None and settings.optimizer in RATES:
        filled["lr"] = RATES[settings.optimizer] / (10 if settings.model == "alexnet" else 1)
    if data is not None and name in FEWEST_STEPS and "epochs" not in chosen:
        steps = math.ceil((len(data.train) + len(data.validation) * settings.all_data) / settings.batch_size)
        filled["epochs"] = max(settings.epochs, min(MOST_EPOCHS, math.ceil(FEWEST_STEPS[name] / steps)))
    return replace(settings, **filled)
