"""A tiny data set that the readers' tests write in many forms."""

import zipfile

import numpy as np

IMAGES = np.random.default_rng(0).integers(256, size=(30, 6, 6), dtype=np.uint8)
LABELS = np.arange(30) % 3


def write(root, files):
    if root.suffix == ".zip":
        with zipfile.ZipFile(root, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return root
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def holds_the_images(data):
    found = [
        (image.tobytes(), label)
        for part in data.parts.values()
        for image, label in zip(part.images, part.labels, strict=True)
    ]
    assert sorted(found) == sorted(zip((image.tobytes() for image in IMAGES), LABELS, strict=True))
    assert data.shape == (1, 6, 6)
