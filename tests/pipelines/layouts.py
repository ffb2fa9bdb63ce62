"""Pieces from which the readers' tests lay out the tiny data set as files."""

import io
import json

import numpy as np
import pytest

from tests.pipelines.samples import IMAGES, LABELS, TEST, TRAIN, pictures, table

COLOUR = np.random.default_rng(1).integers(256, size=(30, 3, 32, 32), dtype=np.uint8)
PIXELS = [f"p{n}" for n in range(36)]
BACKWARDS = range(29, -1, -1)
FLAT = pictures("images/{i}.png")


def both(train, test):
    return pictures(train + "/{i}.png", TRAIN) | pictures(test + "/{i}.png", TEST)


def labels(rows, name="{i}.png", header=("filename", "label"), separator=","):
    return table([*([header] if header else []), *((name.format(i=i), LABELS[i]) for i in rows)], separator)


def pixel_rows(rows):
    return table([LABELS[i], *IMAGES[i].ravel()] for i in rows)


def rows_with(*header, before=lambda i: (), after=lambda i: ()):
    return table([header, *([*before(i), *IMAGES[i].ravel(), *after(i)] for i in range(30))])


def beside_pictures(*header, cells):
    return FLAT | {"l.csv": table([("file", *header), *((f"{i}.png", *cells(i)) for i in range(30))])}


def npz(**arrays):
    np.savez(content := io.BytesIO(), **arrays)
    return content.getvalue()


def as_parquet(columns, names=None):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    features = {"huggingface": json.dumps({"info": {"features": {"label": {"names": names}}}})} if names else None
    pq.write_table(pa.table(columns, metadata=features), content := io.BytesIO(), row_group_size=5)
    return content.getvalue()


def as_mat(**arrays):
    import scipy.io

    scipy.io.savemat(content := io.BytesIO(), arrays, do_compression=True)
    return content.getvalue()


def batch(rows, *labels):
    return np.column_stack([*labels, COLOUR[rows].reshape(len(rows), -1)]).astype(np.uint8).tobytes()


RUN = {"runs/a/run.json": b"{}", "runs/a/model.safetensors": b"", "runs/a/classes.csv": pixel_rows(TEST)}
WITH_IDS = {"x.csv": rows_with("id", *PIXELS, before=lambda i: [i])}
