"""One answer to each exercise. Yours may look quite different, and be just as right."""

import numpy as np

import fnnet as fn


def read_idx(raw):
    axes = raw[3]
    shape = [int.from_bytes(raw[4 + 4 * axis : 8 + 4 * axis], "big") for axis in range(axes)]
    return np.frombuffer(raw[4 + 4 * axes :], np.uint8).reshape(shape)


def flatten_forward(params, x):
    return x.reshape(len(x), -1), x.shape


def flatten_backward(cache, dout):
    return fn.Grads(dout.reshape(cache))


def affine_forward(params, x):
    return x @ params["weight"] + params["bias"], (x, params["weight"])


def affine_backward(cache, dout):
    x, weight = cache
    return fn.Grads(dout @ weight.T, {"weight": x.T @ dout, "bias": dout.sum(axis=0)})


def relu_forward(params, x):
    return np.maximum(x, 0), x


def relu_backward(cache, dout):
    return fn.Grads(np.where(cache > 0, dout, 0))


def cross_entropy_forward(params, x):
    logits, labels = x
    shifted = logits - logits.max(axis=1, keepdims=True)
    log_p = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    target = np.eye(logits.shape[1], dtype=logits.dtype)[labels]
    return -(target * log_p).sum() / len(labels), (log_p, target)


def cross_entropy_backward(cache, dout):
    log_p, target = cache
    return fn.Grads((np.exp(log_p) - target) / len(target) * dout)


def conv_forward(padding, params, x):
    padded, weight = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)]), params["weight"]
    channels, _, kh, kw = weight.shape
    out = np.zeros((len(x), channels, padded.shape[2] - kh + 1, padded.shape[3] - kw + 1), x.dtype)
    for row, column in np.ndindex(out.shape[2:]):
        window = padded[:, :, row : row + kh, column : column + kw]
        out[:, :, row, column] = np.einsum("ocij,ncij->no", weight, window) + params["bias"]
    return out, (padded, weight, padding)


def conv_backward(cache, dout):
    padded, weight, padding = cache
    (kh, kw), dpadded, dweight = weight.shape[2:], np.zeros_like(padded), np.zeros_like(weight)
    for row, column in np.ndindex(dout.shape[2:]):
        place = np.s_[:, :, row : row + kh, column : column + kw]
        dweight += np.einsum("no,ncij->ocij", dout[:, :, row, column], padded[place])
        dpadded[place] += np.einsum("no,ocij->ncij", dout[:, :, row, column], weight)
    dx = dpadded[:, :, padding : padded.shape[2] - padding, padding : padded.shape[3] - padding]
    return fn.Grads(dx, {"weight": dweight, "bias": dout.sum(axis=(0, 2, 3))})


def max_pool_forward(size, stride, params, x):
    out = np.zeros((*x.shape[:2], (x.shape[2] - size) // stride + 1, (x.shape[3] - size) // stride + 1), x.dtype)
    for n, c, row, column in np.ndindex(out.shape):
        out[n, c, row, column] = x[n, c, row * stride :, column * stride :][:size, :size].max()
    return out, (x, size, stride)


def max_pool_backward(cache, dout):
    x, size, stride = cache
    dx = np.zeros_like(x)
    for n, c, row, column in np.ndindex(dout.shape):
        window = x[n, c, row * stride :, column * stride :][:size, :size]
        i, j = np.unravel_index(window.argmax(), window.shape)
        dx[n, c, row * stride + i, column * stride + j] += dout[n, c, row, column]
    return fn.Grads(dx)


def crop_forward(params, x):
    return x[:, :, :-1, :-1], None


def crop_backward(cache, dout):
    return fn.Grads(np.pad(dout, [(0, 0), (0, 0), (0, 1), (0, 1)]))


def chain_forward(layers, params, x):
    caches = {}
    for name, layer in layers.items():
        x, caches[name] = layer.forward(params.get(name, {}), x)
    return x, caches


def chain_backward(layers, caches, dout):
    dparams = {}
    for name in reversed(layers):
        dout, dparams[name] = layers[name].backward(caches[name], dout)
    return fn.Grads(dout, dparams)


def fold(step, batches, state):
    for batch in batches:
        state = step(state, batch)
    return state


def momentum_update(w, v, g, lr, momentum, weight_decay):
    v = momentum * v - lr * (g + weight_decay * w)
    return w + v, v


def dropout_forward(rate, params, x, key=None):
    if key is None:
        return x, 1.0
    factor = (key.generator().random(x.shape) >= rate).astype(x.dtype) / (1 - rate)
    return x * factor, factor


def dropout_backward(cache, dout):
    return fn.Grads(dout * cache)


def batch_norm_forward(params, x):
    deviation = np.sqrt(x.var(axis=0) + 1e-5)
    normal = (x - x.mean(axis=0)) / deviation
    return params["weight"] * normal + params["bias"], (normal, deviation, params["weight"])


def batch_norm_backward(cache, dout):
    normal, deviation, weight = cache
    dbias, dweight = dout.sum(axis=0), (dout * normal).sum(axis=0)
    dx = (dout - dbias / len(dout) - normal * dweight / len(dout)) * weight / deviation
    return fn.Grads(dx, {"weight": dweight, "bias": dbias})


def winograd_matrices():
    inputs = [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]]
    filters = [[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]]
    outputs = [[1, 0], [1, 1], [1, -1], [0, -1]]
    return inputs, filters, outputs
