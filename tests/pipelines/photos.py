"""Makes photographs: of MNIST digits, and of three colours with awkward names."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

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


def enlarged(digit, zoom=3):
    """The ink of a digit, from 0 to 1, without the empty columns beside it."""
    ink = np.asarray(Image.fromarray(digit).resize((28 * zoom, 28 * zoom), Image.Resampling.BICUBIC)) / 255
    columns = np.flatnonzero(ink.max(axis=0) > 0.3)
    return ink[:, columns[0] : columns[-1] + 1]


def number(digits, gap=15):
    """The ink of digits in a row."""
    return np.hstack([np.pad(enlarged(digit), ((0, 0), (gap, 0))) for digit in digits])


def drawn(*strokes):
    """The ink of thin straight strokes. Each is the x, y, x, y, ... of its points, in a square of 100."""
    canvas = Image.new("L", (110, 110))
    for stroke in strokes:
        ImageDraw.Draw(canvas).line([value + 5 for value in stroke], 255, 4, "curve")
    return np.asarray(canvas) / 255


def on_paper(ink, margin=30):
    """Grey levels: the ink on a grainy sheet that gets darker to the right."""
    ink = np.pad(ink, margin)
    grain = np.random.default_rng(0).normal(0, 3, ink.shape)
    return np.uint8(np.linspace(235, 200, ink.shape[1]) * (1 - 0.8 * ink) + grain)


def on_table(sheet, angle, size=(700, 560)):
    """Grey levels: the sheet, turned by `angle` degrees, off the centre of a dark table."""
    table = Image.fromarray(np.uint8(np.random.default_rng(0).normal(55, 6, size[::-1])))
    turned = Image.fromarray(sheet).convert("LA").rotate(angle, Image.Resampling.BILINEAR, expand=True)
    table.paste(turned, (90, 200), turned)
    return np.asarray(table)


NAMES = ["$\\broken{$", "<b>&bold", "=1+1"]


def coloured_folders(root, count, sides):
    generator = np.random.default_rng(0)
    for channel, label in enumerate(NAMES):
        (root / label).mkdir(parents=True)
        for index in range(count):
            pixels = generator.integers(120, size=(*generator.integers(*sides, 2), 3)) + 120 * np.eye(3)[channel]
            Image.fromarray(np.uint8(pixels)).save(root / label / f"{index}.jpg")
    return root
