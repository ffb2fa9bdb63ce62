"""Makes photographs: of MNIST digits, and of three colours with awkward names."""

import numpy as np
from PIL import Image, ImageFilter

STYLES = ("paper", "shadow", "pencil", "transparent", "chalk", "rotated")


def photograph(digit, style, generator, stem):
    """Saves an enlarged, off-centre picture of the digit, and returns its path."""
    side, (width, height) = int(generator.integers(90, 260)), generator.integers(280, 520, 2).tolist()
    large = Image.fromarray(digit).resize((side, side), Image.Resampling.BICUBIC)
    if style == "pencil":
        large = large.filter(ImageFilter.MinFilter(side // 56 * 2 + 1))
    canvas = Image.new("L", (width, height))
    canvas.paste(large, (int(generator.integers(width - side)), int(generator.integers(height - side))))
    ink = np.asarray(canvas)[..., None] / 255
    if style == "transparent":
        colour = np.full((height, width, 3), generator.choice([0, 255]))
        Image.fromarray(np.uint8(np.dstack([colour, 255 * ink]))).save(
            path := stem.with_suffix(".png"), compress_level=1
        )
        return path
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j][..., None]
    light = 1 - generator.uniform(0, 0.3) * x - generator.uniform(0, 0.3) * y
    if style == "shadow":
        light = light * (0.75 + 0.25 * np.tanh(25 * (x + generator.uniform(-1, 1) * (y - 0.5) - generator.random())))
    paper, pen = {"chalk": ((40, 60, 50), 235), "pencil": (240, 140)}.get(style, ((245, 238, 220), (30, 30, 90)))
    pixels = light * (np.multiply(paper, 1 - ink) + np.multiply(pen, ink)) + generator.normal(0, 5, (height, width, 3))
    image, exif = Image.fromarray(np.uint8(pixels.clip(0, 255))), Image.Exif()
    if style == "rotated":
        image, exif[0x0112] = image.transpose(Image.Transpose.ROTATE_90), 6
    image.save(path := stem.with_suffix(".jpg"), quality=int(generator.integers(35, 90)), exif=exif)
    return path


NAMES = ["$\\broken{$", "<b>&bold", "=1+1"]


def coloured_folders(root, count, sides):
    generator = np.random.default_rng(0)
    for channel, label in enumerate(NAMES):
        (root / label).mkdir(parents=True)
        for index in range(count):
            pixels = generator.integers(120, size=(*generator.integers(*sides, 2), 3)) + 120 * np.eye(3)[channel]
            Image.fromarray(np.uint8(pixels)).save(root / label / f"{index}.jpg")
    return root
