"""The defaults for a run that starts from trained weights."""

import math
from dataclasses import asdict
from typing import Any

from pipelines.data.load import Data
from pipelines.settings.group import CUSTOM
from pipelines.settings.inputs import Inputs
from pipelines.settings.network import Network
from pipelines.settings.photos import may_mirror
from pipelines.settings.whole import Settings

NORMALISING = ("subtract_mean", "pixel_scale")
FRAMING = ("crop", "ten_crop")
STRIDE = 32  # the published networks shrink their maps so many times
ENLARGEMENT = 4  # they expect large pictures, but enlarging small ones any more costs time and gains little
SMALLEST_SIDE = 128
RATES = {"mobilenet_v3_small": 5e-5}  # with frozen batch norms, the recipe's rate would destroy what it has learned


def _rate(model: str, chosen: dict[str, Any]) -> dict[str, Any]:
    is_recipe = (chosen.get("recipe", "finetune"), chosen.get("optimizer", "adam")) == ("finetune", "adam")
    return {"lr": RATES[model]} if is_recipe and model in RATES else {}


def after_run(before: Settings, chosen: dict[str, Any], has_same_classes: bool) -> dict[str, Any]:
    """The run's network, and its way to feed it. Its augmentation may not suit other classes."""
    inputs = asdict(before.inputs)
    kept = inputs if has_same_classes else {name: inputs[name] for name in (*NORMALISING, *FRAMING)}
    kept |= {"ten_crop": False} if "crop" in chosen else {}
    kept |= {"image_size": before.reading.image_size} if before.reading.image_size else {}
    model = chosen.get("model", before.network.model)
    if model != before.network.model or model == CUSTOM:
        return kept | {"model": model}
    kept |= {"freeze_norms": before.update.freeze_norms} | _rate(model, chosen)
    plain = asdict(Network())
    return (
        kept
        | {name: value for name, value in asdict(before.network).items() if value != plain[name]}
        | {"model": model}
    )


def after_published(model: str, crop: int, chosen: dict[str, Any], data: Data) -> dict[str, Any]:
    """A published network normalises its images itself. It was trained on squares with the side `crop`."""
    defaults = {name: getattr(Inputs(), name) for name in NORMALISING} | {"model": model}
    if chosen.get("model", model) != model or len(data.shape) != 3:
        return defaults
    side = min(crop, max(SMALLEST_SIDE, STRIDE * math.ceil(ENLARGEMENT * min(data.shape[1:]) / STRIDE)))
    side = chosen.get("image_size") or side
    defaults |= {"image_size": side}
    if chosen.get("recipe", "finetune") != "finetune":
        return defaults
    needs_validation = chosen.get("early_stopping") or chosen.get("schedule") == "plateau"
    moves = {"shift": side // 8, "warp": 3.0, "mirror": may_mirror(data.classes)}
    frozen = {"freeze": "stem" if data.shape[0] in (1, 3) else None, "freeze_norms": True}  # other filters are new
    course = {"batch_size": 32, "all_data": not needs_validation} | _rate(model, chosen)
    return defaults | (moves | {"dropout": 0.2} if data.classes else {}) | frozen | course
