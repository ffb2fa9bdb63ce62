"""Ready-made networks, as chains of the public ops."""

from fnnet.models.alexnets import alexnet, tiny_alexnet
from fnnet.models.imagenet import mobilenet_v3_small, resnet18
from fnnet.models.photos import photonet
from fnnet.models.small import deepnet, lenet5, mlp, quicknet, resnet

__all__ = [
    "alexnet", "deepnet", "lenet5", "mlp", "mobilenet_v3_small", "photonet", "quicknet", "resnet", "resnet18",
    "tiny_alexnet",
]  # fmt: skip
