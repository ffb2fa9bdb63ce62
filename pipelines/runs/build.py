"""From settings to the model, the loss and the optimizer, all composed of fnnet's public parts."""

import inspect
from typing import Any

import fnnet as fn
from fnnet import optim, schedules
from fnnet.core.checks import require
from fnnet.core.op import Params
from fnnet.core.shapes import Shape
from fnnet.trees import Tree, leaves
from pipelines.runs.settings import Settings, flag

MUON_STEPS = 3
ADAM_SHARE = 0.15  # beside Muon, the rate of the Adam that trains biases and the last layer, as a share of Muon's
WARPED = 0.6  # the share of images: a net that sees only blurred ones does badly on sharp ones
STATISTICS_FROM = 1 << 22  # values of the training images, evenly spread


def network_shape(settings: Settings, shape: Shape) -> Shape:
    """What images of `shape` have become after any resizing and cropping."""
    side = settings.crop or settings.image_size
    return (shape[0], side, side) if side else shape


def layers_of(model: fn.Op) -> Tree:
    """A model as named layers, to chain behind others. A chain's keep their names, and so their params and keys."""
    return model.children if model.kind == "chain" else {"model": model}


def network(settings: Settings, shape: Shape, classes: int) -> fn.Op:
    """The named model, for a data set whose images have `shape`."""
    make = getattr(fn.models, settings.model)
    options: dict[str, dict[str, Any]] = {
        "dropout": {"dropout": settings.dropout},
        "inverted": {"inverted": settings.inverted},
        "overlap": {"overlap": settings.overlap},
        "activation": {"activation": settings.activation and getattr(fn, settings.activation)()},
        "pool": {"pool": settings.pool and getattr(fn, f"{settings.pool}_pool")},
        "lrn": {"norm": fn.lrn() if settings.lrn else None},
        "init": {"init": getattr(fn.init, settings.init), "bias": float(settings.init == "gaussian")}
        if settings.init
        else {},
    }
    keywords = {}
    for name, arguments in options.items():
        for keyword, value in arguments.items():
            if value is not None:
                require(
                    keyword in inspect.signature(make).parameters, f"--model {settings.model} takes no {flag(name)}"
                )
                keywords[keyword] = value
    return make(network_shape(settings, shape), classes, **keywords)


def with_input_layers(settings: Settings, model: fn.Op, train: fn.Dataset) -> fn.Op:
    """The model behind its resizing, augmentation and normalising, which so are saved and exported with it."""
    size, warp = settings.image_size, settings.warp
    layers: dict[str, fn.Op] = {}
    if settings.subtract_mean or settings.color_noise:
        mean, covariance = fn.data.pixel_statistics(train[:: max(1, train.images.size // STATISTICS_FROM)])
    if size and train.images.shape[2:] != (size, size):
        layers |= {"resize": fn.resize(size), "center_crop": fn.center_crop(size)}
    if settings.crop:
        side = size or min(train.images.shape[2:])
        require(
            settings.crop <= side, f"--crop {settings.crop} is more than the images' {side} pixels; see --image-size"
        )
        layers["random_crop"] = fn.random_crop(settings.crop)
    if settings.mirror:
        layers["mirror"] = fn.random_mirror()
    if settings.shift:
        layers["shift"] = fn.random_shift(settings.shift)
    if warp:
        layers["warp"] = fn.random_affine(rotation=10 * warp, scale=0.1 * warp, shift=1.5 * warp, share=WARPED)
    if settings.elastic:
        layers["elastic"] = fn.elastic(settings.elastic, share=WARPED / 2)
    if settings.color_noise:
        layers["color_noise"] = fn.color_noise(tuple(map(tuple, covariance)))
    if settings.subtract_mean or settings.pixel_scale != 1:
        layers["normalize"] = fn.normalize(tuple(mean) if settings.subtract_mean else 0.0, settings.pixel_scale)
    own = layers_of(model)
    require(
        not layers.keys() & own.keys(), f"the model has layers of its own named {sorted(layers.keys() & own.keys())}"
    )
    return fn.chain(**layers, **own) if layers else model


def loss(settings: Settings) -> fn.Op:
    """The loss that training lowers."""
    if settings.loss == "mse":
        return fn.mean_squared_error()
    return fn.softmax_cross_entropy(label_smoothing=settings.label_smoothing)


def rate(settings: Settings, lr: float, steps_per_epoch: int) -> schedules.Schedule:
    """The rate at each step, before any cut by the plateau rule."""
    steps, tenfold = settings.epochs * steps_per_epoch, settings.decay_epochs * steps_per_epoch
    return {
        "step": lambda: schedules.step(lr, tenfold),
        "exponential": lambda: schedules.exponential(lr, 0.1 ** (1 / tenfold)),
        "cosine": lambda: schedules.cosine(lr, steps),
        "linear": lambda: schedules.linear(lr, steps, int(settings.warmup * steps)),
        "one_cycle": lambda: schedules.one_cycle(lr, steps),
    }.get(settings.schedule, lambda: schedules.exponential(lr, 1.0))()


def optimizer(settings: Settings, params: Params, steps_per_epoch: int, own: optim.Optimizer | None) -> optim.Optimizer:
    """The named optimizer, or the user's own, with any clipping, freezing and averaging."""
    pieces = [own or _named(settings, params, steps_per_epoch)]
    if settings.clip:
        pieces.insert(0, optim.clip_norm(settings.clip))
    for name in settings.freeze.split(",") if settings.freeze else ():
        selector = optim.layers(name.strip())
        is_known = any(selector(path, ()) for path in leaves(params))
        require(is_known, f"--freeze: there is no layer {name} with parameters; there are {', '.join(params)}")
        pieces.append(optim.frozen(selector))
    return optim.chain(*pieces, *([optim.average(settings.average)] if settings.average else []))


def _named(settings: Settings, params: Params, steps_per_epoch: int) -> optim.Optimizer:
    assert settings.lr is not None
    options: dict[str, Any] = {"weight_decay": settings.weight_decay}
    if not settings.decay_biases:
        options["decay_mask"] = optim.weights
    if settings.optimizer in ("momentum", "nesterov", "muon"):
        options["momentum"] = settings.momentum
    if settings.optimizer == "muon":
        rest = optim.adam(rate(settings, ADAM_SHARE * settings.lr, steps_per_epoch), (0.8, 0.95))
        options |= {"steps": MUON_STEPS, "on": optim.other_than(optim.layers(list(params)[-1])), "rest": rest}
    return getattr(optim, settings.optimizer)(rate(settings, settings.lr, steps_per_epoch), **options)
