"""The recipes: settings that go together."""

import math
from dataclasses import fields, replace
from typing import Any

from fnnet.checks import require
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
ALEXNET_DATA = {"image_size": 256, "crop": 227, "subtract_mean": True, "pixel_scale": 255.0}


def settings_for(chosen: dict[str, Any], data: Data | None = None) -> Settings:
    """The recipe's settings, overridden by the chosen ones. With the data, those that depend on it are filled in."""
    unknown = chosen.keys() - {setting.name for setting in fields(Settings)}
    require(not unknown, f"there is no setting named {', '.join(sorted(unknown))}")
    name = chosen.get("recipe", "classic")
    recipe = dict(RECIPES.get(name, {}))
    if chosen.get("optimizer", recipe.get("optimizer")) != recipe.get("optimizer"):  # these two were made for the other
        recipe = {setting: value for setting, value in recipe.items() if setting not in ("lr", "weight_decay")}
    if chosen.get("init") == "gaussian":
        recipe |= {"subtract_mean": True, "pixel_scale": 255.0}
    if chosen.get("model") == "alexnet":
        size = chosen.get("image_size") or ALEXNET_DATA["image_size"]
        are_photos = data is not None and data.shape[0] == 3 and not all(map(str.isdigit, data.classes))
        recipe |= ALEXNET_DATA | {"crop": size * 227 // 256} | dict.fromkeys(("mirror", "ten_crop"), are_photos)
        recipe |= {"color_noise": data is not None and data.shape[0] == 3}
        recipe |= {"pixel_scale": 255.0 if chosen.get("init") in (None, "gaussian") else 1.0}
    settings = Settings(**recipe | chosen)
    filled: dict[str, Any] = {"lr": settings.lr or RATES.get(settings.optimizer)}
    if data is not None and name in FEWEST_STEPS and "epochs" not in chosen:
        steps = math.ceil((len(data.train) + len(data.validation) * settings.all_data) / settings.batch_size)
        filled["epochs"] = max(settings.epochs, min(MOST_EPOCHS, math.ceil(FEWEST_STEPS[name] / steps)))
    return replace(settings, **filled)
