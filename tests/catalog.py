"""The table of ops that the shared tests go through. A new op needs a row here and a loop in `reference`."""

import numpy as np

import fnnet as fn

IMAGES, FEATURES = (3, 4, 9, 8), (5, 6)
ROWS = [
    (fn.conv2d(5, 3, padding=1, algorithm="direct"), IMAGES),
    (fn.conv2d(5, 3, padding=1, algorithm="winograd"), IMAGES),
    (fn.conv2d(6, (5, 2), padding=(0, 3), groups=2, algorithm="winograd"), IMAGES),
    (fn.conv2d(6, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2), IMAGES),
    (fn.conv2d(4, 3, stride=2, padding=1, groups=2, init=fn.init.xavier, bias=1), (2, 32, 6, 7)),
    (fn.conv2d(4, 1, groups=4), IMAGES),
    (fn.conv2d(5, (3, 4), stride=(2, 3), padding=1, algorithm="winograd"), IMAGES),
    (fn.conv2d(3, 1), (2, 16, 3, 4)),
    (fn.max_pool(2), IMAGES),
    (fn.max_pool(3, stride=2), IMAGES),
    (fn.max_pool((4, 1), stride=(1, 3), padding=(2, 0)), IMAGES),
    (fn.avg_pool(2), IMAGES),
    (fn.avg_pool((3, 2), stride=(2, 1), padding=1), IMAGES),
    (fn.global_avg_pool(), IMAGES),
    (fn.affine(4), FEATURES),
    (fn.relu(), IMAGES),
    (fn.leaky_relu(0.2), IMAGES),
    (fn.gelu(), FEATURES),
    (fn.tanh(), FEATURES),
    (fn.sigmoid(), IMAGES),
    (fn.identity(), FEATURES),
    (fn.flatten(), IMAGES),
    (fn.crop(top=1, bottom=2, right=1), IMAGES),
    (fn.center_crop((4, 5)), IMAGES),
    (fn.dropout(0.3), IMAGES),
    (fn.dropout(0.3, inverted=False), FEATURES),
    (fn.lrn(3, alpha=0.5), IMAGES),
    (fn.lrn(4, alpha=0.3, beta=0.6, k=1), (2, 7, 3, 3)),
    (fn.batch_norm(), IMAGES),
    (fn.batch_norm(momentum=0.3), FEATURES),
    (fn.normalize((0.1, 0.2, 0.3, 0.4), 255), IMAGES),
    (fn.resize(5), IMAGES),
    (fn.resize((13, 6)), IMAGES),
    (fn.random_crop((6, 5)), IMAGES),
    (fn.random_mirror(), IMAGES),
    (fn.color_noise([[2, 1, 0], [1, 2, 0], [0, 0, 1]]), (3, 3, 4, 4)),
    (fn.random_shift(2), IMAGES),
    (fn.random_affine(rotation=30, shear=10, share=0.7), IMAGES),
    (fn.random_strokes(), IMAGES),
    (fn.elastic(8, 2), IMAGES),
    (fn.conv2d(3, 3, bias=False), IMAGES),
    (fn.conv2d(3, 3, bias=False, algorithm="winograd"), IMAGES),
    (fn.affine(4, bias=False), FEATURES),
    (fn.conv_transpose2d(3, 2, stride=2), IMAGES),
    (fn.conv_transpose2d(2, (3, 4), stride=(2, 3), padding=(1, 2), output_padding=(1, 0), bias=False), IMAGES),
    (fn.upsample((2, 3)), IMAGES),
    (fn.reshape((3, 1, 2)), FEATURES),
    (fn.group_norm(2), IMAGES),
    (fn.group_norm(2, eps=0.1), FEATURES),
    (fn.layer_norm(), FEATURES),
    (fn.layer_norm(eps=0.1), IMAGES),
    (fn.layer_norm(per_pixel=True), IMAGES),
    (fn.softmax(), FEATURES),
    (fn.softmax(), IMAGES),
    (fn.silu(), FEATURES),
    # The scales take the values past the corners at -3 and 3.
    (fn.chain(wide=fn.normalize(0.1, (1, 2, 3, 4)), act=fn.hard_swish()), IMAGES),
    (fn.chain(wide=fn.normalize((0.1, 0.2, 0.3, 0.4), (4, 3, 2, 1)), act=fn.hard_sigmoid()), IMAGES),
    (fn.chain(split=fn.branches(a=fn.conv2d(2, 1), b=fn.batch_norm(), c=fn.identity()), join=fn.concat()), IMAGES),
    (fn.chain(split=fn.branches(a=fn.tanh(), b=fn.conv2d(1, 1), c=fn.avg_pool((9, 8))), join=fn.add()), IMAGES),
    (fn.chain(split=fn.branches(a=fn.tanh(), b=fn.conv2d(1, 1), c=fn.avg_pool((9, 8))), join=fn.multiply()), IMAGES),
    (
        fn.chain(
            split=fn.branches(a=fn.affine(3), b=fn.identity()),
            apart=fn.parallel(a=fn.tanh(), b=fn.affine(3)),
            twins=fn.each(fn.chain(fc=fn.affine(2), act=fn.tanh(), drop=fn.dropout(0.2))),
            join=fn.concat(),
        ),
        FEATURES,
    ),
    (fn.residual(fn.chain(conv=fn.conv2d(4, 3, padding=1), act=fn.tanh())), IMAGES),
    (fn.residual(fn.conv2d(2, 3, stride=2, padding=1), fn.conv2d(2, 1, stride=2)), IMAGES),
    (
        fn.chain(
            crop=fn.crop(left=1),
            features=fn.chain(conv=fn.conv2d(3, 3), norm=fn.batch_norm(), pool=fn.max_pool(2), act=fn.relu()),
            flat=fn.flatten(),
            drop=fn.dropout(0.2),
            fc=fn.affine(3),
        ),
        IMAGES,
    ),
]
LOSSES = [
    (fn.softmax_cross_entropy(), FEATURES),
    (fn.softmax_cross_entropy(label_smoothing=0.2), FEATURES),
    (fn.softmax_cross_entropy(label_smoothing=0.1, class_weights=(1, 0, 2.5, 0.3)), IMAGES),
    (fn.sigmoid_cross_entropy(), FEATURES),
    (fn.mean_squared_error(), FEATURES),
]


def kinds(op):
    return {op.kind}.union(*map(kinds, op.children.values()))


def name(value):
    return value.kind if isinstance(value, fn.Op) else "x".join(map(str, value))


def arguments(op, shape, dtype=np.float64):
    """Writable params, with no zero biases or unit gains, and an input."""
    generator = np.random.default_rng(0)
    start = fn.trees.leaves(op.init(fn.key(0), shape[1:], dtype)[0])
    params = {}
    for path, value in start.items():
        *parents, leaf = path.split(".")
        branch = params
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[leaf] = (value + generator.uniform(-0.1, 0.1, value.shape)).astype(dtype)
    x = generator.normal(size=shape).astype(dtype)
    if op.kind == "softmax_cross_entropy":
        return params, (x, generator.integers(shape[1], size=(shape[0], *shape[2:])))
    if op.kind == "sigmoid_cross_entropy":
        return params, (x, generator.uniform(size=shape).astype(dtype))
    return params, (x, generator.normal(size=shape).astype(dtype)) if op.kind == "mean_squared_error" else x
