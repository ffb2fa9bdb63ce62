"""The settings of what happens to an image before the network: cropping, augmentation and normalising."""

from dataclasses import dataclass

import fnnet as fn
from fnnet.core.checks import require
from fnnet.trees import Tree
from pipelines.settings.group import COUNT, POSITIVE, SHARE, Bounds, Group, setting

WARPED = 0.6  # the share of images: a net that sees only blurred ones does badly on sharp ones
STATISTICS_FROM = 1 << 22  # values of the training images, evenly spread


@dataclass(frozen=True)
class Inputs(Group):
    """Each of these becomes a layer before the network."""

    crop: int | None = setting(None, "train on random N×N crops", POSITIVE)
    ten_crop: bool = setting(False, "test on five crops and their mirrors")
    mirror: bool = setting(False, "flip half of the images left to right; not for digits")
    color_noise: bool = setting(False, "AlexNet's PCA colour noise")
    shift: int = setting(0, "shift by up to N pixels", COUNT)
    warp: float = setting(
        0.0, "affine warps; 1 is 10 degrees, 10 percent and 1.5 pixels", Bounds(0, 9, "from 0 to below 9")
    )
    elastic: float = setting(0.0, "strength of elastic distortion; Simard's is 34", COUNT)
    strokes: float = setting(0.0, "the share of 1s and 9s that are redrawn as many Europeans write them", SHARE)
    subtract_mean: bool = setting(False, "subtract each channel's mean over the training images")
    pixel_scale: float = setting(1.0, "multiply pixels by X; the paper's is 255", POSITIVE)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.crop or not self.ten_crop, "--ten-crop needs --crop")

    def out_shape(self, shape: tuple, image_size: int | None) -> tuple:
        """What images of `shape` have become after any resizing and cropping."""
        side = self.crop or image_size
        return (shape[0], side, side) if side else shape

    def build(self, train: fn.Dataset, image_size: int | None) -> dict[str, fn.Op]:
        """The layers that go before the network, and so are saved and exported with it."""
        layers: dict[str, fn.Op] = {}
        if self.subtract_mean or self.color_noise:
            mean, covariance = fn.data.pixel_statistics(train[:: max(1, train.images.size // STATISTICS_FROM)])
        if image_size and train.images.shape[2:] != (image_size, image_size):
            layers |= {"resize": fn.resize(image_size), "center_crop": fn.center_crop(image_size)}
        if self.crop:
            side = image_size or min(train.images.shape[2:])
            require(self.crop <= side, f"--crop {self.crop} is more than the images' {side} pixels; see --image-size")
            layers["random_crop"] = fn.random_crop(self.crop)
        if self.mirror:
            layers["mirror"] = fn.random_mirror()
        if self.strokes:
            layers["strokes"] = fn.random_strokes(self.strokes)
        if self.shift:
            layers["shift"] = fn.random_shift(self.shift)
        if warp := self.warp:
            layers["warp"] = fn.random_affine(rotation=10 * warp, scale=0.1 * warp, shift=1.5 * warp, share=WARPED)
        if self.elastic:
            layers["elastic"] = fn.elastic(self.elastic, share=WARPED / 2)
        if self.color_noise:
            layers["color_noise"] = fn.color_noise(tuple(map(tuple, covariance)))
        if self.subtract_mean or self.pixel_scale != 1:
            layers["normalize"] = fn.normalize(tuple(mean) if self.subtract_mean else 0.0, self.pixel_scale)
        return layers


def layers_of(model: fn.Op) -> Tree:
    """A model as named layers, to chain behind others. A chain's keep their names, and so their params and keys."""
    return model.children if model.kind == "chain" else {"model": model}


def behind(layers: dict[str, fn.Op], model: fn.Op) -> fn.Op:
    """The layers and then the model, as one chain."""
    own = layers_of(model)
    twice = sorted(layers.keys() & own.keys())
    require(not twice, f"the model has layers of its own named {', '.join(twice)}, which the settings would add again")
    return fn.chain(**layers, **own) if layers else model
