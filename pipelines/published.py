"""Published networks: the table of those that we know, and their weights as params."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fnnet as fn
from fnnet.core.checks import checked, require
from fnnet.core.shapes import Array
from fnnet.trees import FrozenDict, from_leaves, leaves
from pipelines.extras import need
from pipelines.files import PathLike
from pipelines.params_file import load_params

FILE = "model.safetensors"


class Published(NamedTuple):
    """A row of `PUBLISHED`.

    make:       called as `make(input_shape, classes)`. The model takes RGB floats in 0-1, and normalises them itself.
    image_size: the short side to which its authors resize a photo.
    crop:       the side of the central square that they then give to the network.
    layers:     the file's name for each of our layers.
    head:       the last layer of the model's chain, which alone depends on the classes.
    """

    make: Callable[..., fn.Op]
    image_size: int
    crop: int
    layers: Mapping[str, str]
    head: str = "fc"


def _resnet_layers() -> dict[str, str]:
    layers = {"stem.conv": "conv1", "stem.norm": "bn1", "fc": "fc"}
    units = {
        "body.first": ("conv1", "bn1"),
        "body.second": ("conv2", "bn2"),
        "shortcut": ("downsample.0", "downsample.1"),
    }
    for stage, block in np.ndindex(4, 2):
        layers |= _units(f"stage{stage + 1}.block{block + 1}", f"layer{stage + 1}.{block}", units)
    return layers


def _mobilenet_layers() -> dict[str, str]:
    layers = {"stem.conv": "conv_stem", "stem.norm": "bn1", "features.fc": "conv_head", "fc": "classifier"}
    layers |= {"features.conv": "blocks.5.0.conv", "features.norm": "blocks.5.0.bn1"}
    first = {"depthwise": ("conv_dw", "bn1"), "project": ("conv_pw", "bn2")}
    later = {"expand": ("conv_pw", "bn1"), "depthwise": ("conv_dw", "bn2"), "project": ("conv_pwl", "bn3")}
    for stage, block in np.ndindex(5, 3):
        ours = f"stage{stage + 1}.block{block + 1}" + ".body" * (block > 0)  # a stage's later blocks are residual
        theirs, gate = f"blocks.{stage}.{block}", f"{ours}.excite.split.gate"
        layers |= _units(ours, theirs, later if stage else first)
        layers |= {f"{gate}.fc1": f"{theirs}.se.conv_reduce", f"{gate}.fc2": f"{theirs}.se.conv_expand"}
    return layers


def _units(ours: str, theirs: str, units: dict[str, tuple[str, str]]) -> dict[str, str]:
    """The file's names for the convolution and the batch norm of each unit in a block."""
    return {
        f"{ours}.{unit}.{part}": f"{theirs}.{name}"
        for unit, names in units.items()
        for part, name in zip(("conv", "norm"), names, strict=True)
    }


PUBLISHED = {
    "timm/resnet18.a1_in1k": Published(fn.models.resnet18, 235, 224, _resnet_layers()),
    "timm/mobilenetv3_small_100.lamb_in1k": Published(fn.models.mobilenet_v3_small, 256, 224, _mobilenet_layers()),
}


def _downloaded(name: str) -> Path:
    hub = need("huggingface_hub", "pretrained")
    try:
        return Path(hub.hf_hub_download(name, FILE))
    except Exception as error:  # the client passes on the errors of whichever HTTP library it uses
        cause = str(error).strip().partition("\n")[0]
        fix = f"check the connection, or download https://huggingface.co/{name}/resolve/main/{FILE} and pass its path"
        raise fn.InputError(f"cannot get {name} from the Hugging Face hub; {fix} ({cause})") from None


def _file(source: PathLike) -> Path:
    if source in PUBLISHED:
        return _downloaded(str(source))
    path = Path(source)
    require(path.exists(), f"{source} is neither a file nor a published network; these are {' and '.join(PUBLISHED)}")
    return path / FILE if path.is_dir() else path


def _as_params(network: Published, start: FrozenDict, tensors: dict[str, Array], path: Path) -> FrozenDict:
    """The file's tensors in the places of the params. It holds an affine layer as (out, in), or as a 1×1 kernel."""
    params, unused = {}, {name for name in tensors if not name.endswith("num_batches_tracked")}
    problem = f"{path}: its weights do not fit {network.make.__name__}"
    for ours, blank in leaves(start).items():
        layer, _, part = ours.rpartition(".")
        theirs = f"{network.layers[layer]}.{part}"
        require(theirs in tensors, f"{problem}: it has no {theirs}")
        value = tensors[theirs].reshape(len(tensors[theirs]), -1).T if blank.ndim == 2 else tensors[theirs]
        require(value.shape == blank.shape, f"{problem}: {theirs} has the shape {tensors[theirs].shape}")
        require(np.isfinite(value).all(), f"{path}: the file is damaged: {theirs} is not finite")
        params[ours] = np.ascontiguousarray(value, np.float32)
        unused.discard(theirs)
    require(not unused, f"{problem}: there is no place for {min(unused, default='')}")
    return from_leaves(params)


@checked
def load_published(source: PathLike) -> tuple[Published, fn.Op, FrozenDict]:
    """`pretrained`, with the network's row of `PUBLISHED` first. A file is known by the names of its tensors."""
    tensors = leaves(load_params(path := _file(source)))
    for network in PUBLISHED.values():
        if {f"{network.layers[layer]}.weight" for layer in ("stem.conv", network.head)} <= tensors.keys():
            model = network.make(
                (3, network.crop, network.crop), len(tensors[f"{network.layers[network.head]}.weight"])
            )
            start, _ = model.init(fn.key(0), (3, 32, 32))  # for the names and shapes, which suit any size
            return network, model, _as_params(network, start, tensors, path)
    hint = "pipelines.load_params reads any other tree of params"
    raise fn.InputError(f"{path}: it does not hold the weights of {' or '.join(PUBLISHED)}; {hint}")


def pretrained(name: PathLike) -> tuple[fn.Op, FrozenDict]:
    """A published network and its params. The model takes RGB floats in 0-1, and gives the published logits.

    `name` is a key of `PUBLISHED`, which is downloaded once from the Hugging Face hub, or the path of such a network's
    safetensors file.
    """
    return load_published(name)[1:]
