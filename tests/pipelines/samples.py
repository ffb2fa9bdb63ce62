"""A tiny data set that the readers' tests write in many forms."""

import io
import tarfile
import zipfile

import numpy as np
from PIL import Image

from pipelines.data import formats

IMAGES = np.random.default_rng(0).integers(256, size=(30, 6, 6), dtype=np.uint8)
LABELS = np.arange(30) % 3
TRAIN, TEST = range(24), range(24, 30)


def write(root, files):
    if root.suffix == ".zip":
        with zipfile.ZipFile(root, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return root
    if ".tar" in root.suffixes:
        with tarfile.open(root, "w:" + root.suffix[1:].removeprefix("tar")) as archive:
            for name, content in files.items():
                info = tarfile.TarInfo(name)
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
        return root
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def picture(array, format="png", **options):
    Image.fromarray(array).save(content := io.BytesIO(), format, **options)
    return content.getvalue()


def pictures(pattern, rows=range(30), images=IMAGES, format="png"):
    """Files named by a pattern, in which {i} is the row, {y} its label and {writer} one of two letters."""
    return {pattern.format(i=i, y=LABELS[i], writer="AB"[i % 2]): picture(images[i], format) for i in rows}


def table(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows).encode()


def only_part(path, **choices):
    (part,) = formats.read(path, **choices).parts.values()
    return part


def has_own_test_part(data):
    holds_the_images(data)
    assert sorted(map(bytes, data.test.images)) == sorted(map(bytes, IMAGES[24:]))


def holds_the_images(data):
    found = [
        (image.tobytes(), label)
        for part in data.parts.values()
        for image, label in zip(part.images, part.labels, strict=True)
    ]
    assert sorted(found) == sorted(zip((image.tobytes() for image in IMAGES), LABELS, strict=True))
    assert data.shape == (1, 6, 6)
