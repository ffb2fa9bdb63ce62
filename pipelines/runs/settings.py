"""A run's settings. Each field is a keyword of `pipelines.train` and a flag of `fnnet train`."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from typeguard import TypeCheckError, check_type

from fnnet import InputError
from fnnet.core.checks import as_python, require

POSITIVE, COUNT, SHARE = (1e-300, math.inf, "above 0"), (0, math.inf, "0 or more"), (0, 1, "at least 0 and below 1")


def _setting(default: Any, group: str, help: str, bounds: tuple[float, float, str] | None = None) -> Any:
    return field(default=default, metadata={"group": group, "help": help, "bounds": bounds})


def flag(name: str) -> str:
    """A setting's name on the command line."""
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Settings:
    """The defaults are the `classic` recipe. None leaves a choice to the model, the optimizer or the data."""

    recipe: Literal["classic", "fast", "best"] = _setting("classic", "run", "the defaults for all other settings")
    seed: int = _setting(0, "run", "seeds the weights, the batch order, dropout and augmentation", COUNT)
    epochs: int = _setting(10, "run", "passes over the training data", POSITIVE)
    batch_size: int = _setting(128, "run", "images in a step", POSITIVE)
    shards: int | None = _setting(None, "run", "parts of a batch, one a thread; this changes the bits", POSITIVE)
    early_stopping: int | None = _setting(None, "run", "stop after N epochs without a lower validation error", POSITIVE)

    split: str | None = _setting(None, "data", "which data set, where a folder holds several, as EMNIST's does")
    split_seed: int = _setting(0, "data", "seeds the choice of validation and test images", COUNT)
    all_data: bool = _setting(False, "data", "train on the validation images too")
    image_size: int | None = _setting(None, "data", "bring the short side to N, and keep the central square", POSITIVE)
    subtract_mean: bool = _setting(False, "data", "subtract each channel's mean over the training images")
    pixel_scale: float = _setting(1.0, "data", "multiply pixels by X; the paper's is 255", POSITIVE)

    crop: int | None = _setting(None, "augmentation", "train on random N×N crops", POSITIVE)
    ten_crop: bool = _setting(False, "augmentation", "test on five crops and their mirrors")
    mirror: bool = _setting(False, "augmentation", "flip half of the images left to right; not for digits")
    color_noise: bool = _setting(False, "augmentation", "AlexNet's PCA colour noise")
    shift: int = _setting(0, "augmentation", "shift by up to N pixels", COUNT)
    warp: float = _setting(
        0.0, "augmentation", "affine warps; 1 is 10 degrees, 10 percent and 1.5 pixels", (0, 9, "from 0 to below 9")
    )
    elastic: float = _setting(0.0, "augmentation", "strength of elastic distortion; Simard's is 34", COUNT)

    model: Literal["tiny_alexnet", "alexnet", "lenet5", "mlp", "resnet", "quicknet", "deepnet", "custom"] = _setting(
        "tiny_alexnet", "model", "the network"
    )
    dropout: float | None = _setting(None, "model", "the share of units dropped", SHARE)
    inverted: bool | None = _setting(None, "model", "inverted dropout instead of AlexNet's")
    activation: Literal["relu", "leaky_relu", "gelu", "tanh", "sigmoid"] | None = _setting(
        None, "model", "the nonlinearity"
    )
    pool: Literal["max", "avg"] | None = _setting(None, "model", "Tiny-AlexNet's kind of pooling")
    overlap: bool | None = _setting(None, "model", "whether Tiny-AlexNet's pools overlap")
    lrn: bool = _setting(False, "model", "local response normalisation in Tiny-AlexNet")
    init: Literal["he", "xavier", "gaussian"] | None = _setting(None, "model", "gaussian is the paper's, biases too")
    loss: Literal["cross_entropy", "mse"] = _setting("cross_entropy", "model", "what training lowers")
    label_smoothing: float = _setting(0.0, "model", "the share of each target spread over all classes", SHARE)

    optimizer: Literal["sgd", "momentum", "nesterov", "adagrad", "rmsprop", "adam", "adamw", "muon", "custom"] = (
        _setting("momentum", "optimizer", "the update rule")
    )
    lr: float | None = _setting(None, "optimizer", "the learning rate; each optimizer has its own default", POSITIVE)
    momentum: float = _setting(0.9, "optimizer", "for momentum, nesterov and muon", SHARE)
    weight_decay: float = _setting(5e-4, "optimizer", "pull towards zero", COUNT)
    decay_biases: bool = _setting(True, "optimizer", "whether biases and batch-norm gains decay too")
    schedule: Literal["plateau", "constant", "step", "exponential", "cosine", "linear", "one_cycle"] = _setting(
        "plateau", "optimizer", "how the rate changes"
    )
    patience: int = _setting(2, "optimizer", "plateau: epochs without a lower validation error before a cut", POSITIVE)
    decay_epochs: int = _setting(5, "optimizer", "step, exponential: epochs in which the rate falls tenfold", POSITIVE)
    warmup: float = _setting(0.1, "optimizer", "linear: the share of steps over which the rate rises", SHARE)
    clip: float | None = _setting(None, "optimizer", "the largest norm of the gradient", POSITIVE)
    freeze: str | None = _setting(None, "optimizer", "layers that do not learn, as in conv1,conv2")
    average: float | None = _setting(None, "optimizer", "use a moving average of the weights, with this decay", SHARE)

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, name = as_python(getattr(self, setting.name)), flag(setting.name)
            try:
                vars(self)[setting.name] = check_type(value, setting.type)
            except TypeCheckError as error:
                raise InputError(f"{name} cannot be {value!r}: {error}") from None
            if value is not None and (bounds := setting.metadata["bounds"]):
                require(bounds[0] <= value < bounds[1], f"{name} must be {bounds[2]}, got {value}")
        require(self.crop or not self.ten_crop, "--ten-crop needs --crop")
        require(self.loss != "mse" or not self.label_smoothing, "--loss mse needs --label-smoothing 0")
        needs_validation = self.early_stopping or self.schedule == "plateau"
        require(
            not (self.all_data and needs_validation),
            "--early-stopping and --schedule plateau need validation images; pass --no-all-data, or drop them",
        )

    @property
    def ends_at_zero(self) -> bool:
        """Whether the schedule is laid out over the run's whole length."""
        return self.schedule in ("cosine", "linear", "one_cycle")
