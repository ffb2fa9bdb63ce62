"""Each op at inference as plain loops, written from its definition. Nothing here comes from fnnet."""

import math

import numpy as np


def both(size):
    return (size, size) if isinstance(size, int) else size


def windows(x, kernel, stride, padding, dilation=1, fill=0.0):
    """(N, C, H', W', kh, kw): every window, pixel by pixel."""
    kernel, stride, padding, dilation = map(both, (kernel, stride or kernel, padding, dilation))
    size = [(x.shape[2 + a] + 2 * padding[a] - dilation[a] * (kernel[a] - 1) - 1) // stride[a] + 1 for a in (0, 1)]
    out = np.full((*x.shape[:2], *size, *kernel), fill)
    for y, z, i, j in np.ndindex(*size, *kernel):
        row, column = y * stride[0] + i * dilation[0] - padding[0], z * stride[1] + j * dilation[1] - padding[1]
        if 0 <= row < x.shape[2] and 0 <= column < x.shape[3]:
            out[:, :, y, z, i, j] = x[:, :, row, column]
    return out


def bias(p, o):
    return p["bias"][o] if "bias" in p else 0


def conv2d(p, x, channels, kernel, stride, padding, dilation, groups, **_):
    patches, depth = windows(x, kernel, stride, padding, dilation), x.shape[1] // groups
    out = np.empty((len(x), channels, *patches.shape[2:4]))
    for o in range(channels):
        first = o // (channels // groups) * depth
        out[:, o] = np.einsum("ncyxij,cij->nyx", patches[:, first : first + depth], p["weight"][o]) + bias(p, o)
    return out


def affine(p, x, features, **_):
    return np.array([[sum(row * p["weight"][:, o]) + bias(p, o) for o in range(features)] for row in x])


def lrn(p, x, size, alpha, beta, k):
    out = np.empty_like(x)
    for c in range(x.shape[1]):
        near = x[:, max(0, c - size // 2) : c + (size - 1) // 2 + 1]
        out[:, c] = x[:, c] / (k + alpha * (near**2).sum(axis=1)) ** beta
    return out


def batch_norm(p, x, eps, **_):
    out = np.empty_like(x)
    for c in range(x.shape[1]):
        out[:, c] = (x[:, c] - p["running_mean"][c]) / math.sqrt(p["running_var"][c] + eps) * p["weight"][c] + p[
            "bias"
        ][c]
    return out


def center_crop(p, x, size):
    (height, width) = both(size)
    top, left = (x.shape[2] - height) // 2, (x.shape[3] - width) // 2
    return x[:, :, top : top + height, left : left + width]


def resize(p, x, size):
    new = size if isinstance(size, tuple) else [side * size // min(x.shape[2:]) for side in x.shape[2:]]
    for axis, count in zip((2, 3), new, strict=True):
        ratio, lines = x.shape[axis] / count, []
        for i in range(count):
            weights = [max(0, 1 - abs(j + 0.5 - (i + 0.5) * ratio) / max(1, ratio)) for j in range(x.shape[axis])]
            lines.append(np.average(x, axis, weights))
        x = np.stack(lines, axis)
    return x


def conv_transpose2d(p, x, channels, kernel, stride, padding, output_padding, **_):
    kernel, stride, padding, extra = map(both, (kernel, stride, padding, output_padding))
    size = [(x.shape[2 + a] - 1) * stride[a] + kernel[a] - 2 * padding[a] + extra[a] for a in (0, 1)]
    out = np.zeros((len(x), channels, *size))
    for o in range(channels):
        out[:, o] = bias(p, o)
        for y, z, i, j in np.ndindex(*x.shape[2:], *kernel):
            row, column = y * stride[0] + i - padding[0], z * stride[1] + j - padding[1]
            if 0 <= row < size[0] and 0 <= column < size[1]:
                out[:, o, row, column] += x[:, :, y, z] @ p["weight"][:, o, i, j]
    return out


def upsample(p, x, factor):
    down, across = both(factor)
    out = np.empty((*x.shape[:2], x.shape[2] * down, x.shape[3] * across))
    for y, z in np.ndindex(out.shape[2:]):
        out[:, :, y, z] = x[:, :, y // down, z // across]
    return out


def standardized(p, x, eps, peers):
    """Each value is normalised among the values `peers(n, c, *pixel)`."""
    out = np.empty_like(x)
    for place in np.ndindex(x.shape):
        normal = (x[place] - peers(*place).mean()) / math.sqrt(peers(*place).var() + eps)
        out[place] = normal * p["weight"][place[1]] + p["bias"][place[1]]
    return out


def group_norm(p, x, groups, eps):
    size = x.shape[1] // groups
    return standardized(p, x, eps, lambda n, c, *_: x[n, c - c % size :][:size])


def layer_norm(p, x, per_pixel, eps):
    return standardized(p, x, eps, lambda n, c, *pixel: x[n, :, *pixel] if per_pixel else x[n])


def softmax(p, x):
    return np.apply_along_axis(lambda row: [math.exp(v) / sum(map(math.exp, row)) for v in row], 1, x)


def softmax_cross_entropy(p, x, label_smoothing, class_weights):
    (logits, labels), total, count = x, 0, 0
    weights = class_weights or [1] * logits.shape[1]
    for n, *pixel in np.ndindex(labels.shape):
        row, label = logits[n, :, *pixel], labels[n, *pixel]
        losses = [w * (math.log(sum(map(math.exp, row))) - logit) for w, logit in zip(weights, row, strict=True)]
        total += (1 - label_smoothing) * losses[label] + label_smoothing * sum(losses) / len(losses)
        count += weights[label]
    return total / count


def sigmoid_cross_entropy(p, x):
    chances = [1 / (1 + math.exp(-logit)) for logit in x[0].flat]
    return -np.mean([t * math.log(q) + (1 - t) * math.log(1 - q) for q, t in zip(chances, x[1].flat, strict=True)])


def normalize(p, x, mean, scale):
    mean, scale = (np.broadcast_to(values, x.shape[1]) for values in (mean, scale))
    return np.stack([(x[:, c] - mean[c]) * scale[c] for c in range(x.shape[1])], axis=1)


def each(function):
    return lambda p, x, **settings: np.array([function(value, **settings) for value in x.ravel()]).reshape(x.shape)


def unchanged(p, x, **_):
    return x


FORWARD = {
    "add": lambda p, x: sum(x),
    "concat": lambda p, x: np.array([[channel for part in x for channel in part[n]] for n in range(len(x[0]))]),
    "multiply": lambda p, x: math.prod(x),
    "affine": affine,
    "avg_pool": lambda p, x, **s: windows(x, **s).mean(axis=(4, 5)),
    "batch_norm": batch_norm,
    "center_crop": center_crop,
    "conv2d": conv2d,
    "conv_transpose2d": conv_transpose2d,
    "crop": lambda p, x, top, bottom, left, right: x[:, :, top : x.shape[2] - bottom, left : x.shape[3] - right],
    "dropout": each(lambda v, rate, inverted: v if inverted else v * (1 - rate)),
    "flatten": lambda p, x: np.array([[sample[index] for index in np.ndindex(sample.shape)] for sample in x]),
    "gelu": each(lambda v: v / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (v + 0.044715 * v**3)))),
    "global_avg_pool": lambda p, x: np.array([[plane.sum() / plane.size for plane in sample] for sample in x]),
    "group_norm": group_norm,
    "hard_sigmoid": each(lambda v: min(max(v + 3, 0), 6) / 6),
    "hard_swish": each(lambda v: 0 if v <= -3 else v if v >= 3 else v * (v + 3) / 6),
    "layer_norm": layer_norm,
    "leaky_relu": each(lambda v, slope: v if v > 0 else slope * v),
    "lrn": lrn,
    "max_pool": lambda p, x, **s: windows(x, **s, fill=-np.inf).max(axis=(4, 5)),
    "mean_squared_error": lambda p, x: sum((a - b) ** 2 for a, b in zip(x[0].flat, x[1].flat, strict=True)) / x[0].size,
    "normalize": normalize,
    "random_crop": center_crop,
    "relu": each(lambda v: max(v, 0)),
    "reshape": lambda p, x, shape: np.array([np.reshape(list(sample.flat), shape) for sample in x]),
    "resize": resize,
    "sigmoid": each(lambda v: 1 / (1 + math.exp(-v))),
    "sigmoid_cross_entropy": sigmoid_cross_entropy,
    "silu": each(lambda v: v / (1 + math.exp(-v))),
    "softmax": softmax,
    "softmax_cross_entropy": softmax_cross_entropy,
    "tanh": each(math.tanh),
    "upsample": upsample,
    **dict.fromkeys(
        ("identity", "color_noise", "elastic", "random_affine", "random_mirror", "random_shift", "random_strokes"),
        unchanged,
    ),
}


def forward(op, params, x):
    if op.kind == "each":
        return tuple(forward(op.children["op"], params, part) for part in x)
    if op.kind in ("branches", "parallel"):
        parts = x if op.kind == "parallel" else [x] * len(op.children)
        return tuple(
            forward(op.children[name], params.get(name, {}), part)
            for name, part in zip(op.children, parts, strict=True)
        )
    if op.kind == "residual":
        return sum(forward(child, params.get(name, {}), x) for name, child in op.children.items())
    for name, child in op.children.items():
        x = forward(child, params.get(name, {}), x)
    return x if op.children else FORWARD[op.kind](params, x, **op.settings)
