"""Parquet files, as Hugging Face publishes them: a picture file, a list of pixels or many pixel columns in each row."""

import io
import json
from functools import partial
from typing import Any

import numpy as np

from fnnet import InputError
from fnnet.core.checks import require
from fnnet.core.shapes import Array
from pipelines.data import columns, picture_sets, table, table_layout
from pipelines.data.account import Account
from pipelines.data.arrays import Contents, arranged, divided, joined
from pipelines.data.plan import Plan
from pipelines.data.sources import MOST_FILES, Entry, within_limit
from pipelines.extras import need


def read(plan: Plan, account: Account, decode: picture_sets.Decode) -> Contents:
    """The shards of a part are joined. Empty labels become -1."""
    arrow, parquet = need("pyarrow", "parquet"), need("pyarrow.parquet", "parquet")
    pictures: list[Entry] = []
    pieces, parts, classes, size = [], [], None, 0
    for entry, part, _ in plan.items:
        with entry.open() as stream:
            try:
                file = parquet.ParquetFile(stream, read_dictionary=_leaves(parquet.read_metadata(stream)))
                within_limit(size := size + _size(file.metadata))
                require(file.metadata.num_rows, "it holds no rows")
                rows = arrow.concat_tables(map(file.read_row_group, range(file.num_row_groups)))
            except arrow.ArrowException as error:
                raise InputError(f"it is not a parquet file, or it is damaged or cut off ({error})") from None
            images, roles = _images(rows, entry, account)
            labels, ids, split = (_column(rows, roles, role) for role in ("label", "id", "part"))
            name = rows.column_names[roles.index("part")] if split is not None else ""
            parts += [part] * len(rows) if split is None else columns.parts_in(name, split, account)
            own_classes = _class_names(rows, roles)
            require(classes in (None, own_classes), "it names other classes than the files before it")
            classes = own_classes
            if isinstance(images, list):
                pictures += images
                ids = np.array([picture.route[-1] for picture in images]) if ids is None else ids
                images = np.zeros((len(rows), 1, 5, 5), np.uint8)
            pieces.append((images, np.full(len(rows), -1) if labels is None else labels, ids))
    whole = joined([arranged(*piece, account.reading.row_shape) for piece in pieces])
    found = divided(whole._replace(images=decode(pictures)) if pictures else whole, parts, "all")
    return Contents(found, classes)


def _leaves(metadata: Any) -> list[str]:
    """The columns of bytes or text. Read as dictionaries, a value that many rows repeat is held only once."""
    leaves = map(metadata.schema.column, range(metadata.num_columns))
    return [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]


def _size(metadata: Any) -> int:
    require(metadata.num_rows <= MOST_FILES, f"it holds more than the limit of {MOST_FILES:,} rows")
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(index) for group in groups for index in range(group.num_columns))
    widths = {"INT64": 8, "DOUBLE": 8}
    return sum(max(c.total_uncompressed_size, c.num_values * widths.get(c.physical_type, 4)) for c in chunks)


def _values(column: Any) -> list[Any]:
    """A column as a list in which repeated values are one object."""
    found: list[Any] = []
    for chunk in column.chunks:
        if hasattr(chunk, "dictionary"):
            values = chunk.dictionary.to_pylist()
            found += [None if index is None else values[index] for index in chunk.indices.to_pylist()]
        else:
            found += chunk.to_pylist()
    return found


def _images(rows: Any, entry: Entry, account: Account) -> tuple[list[Entry] | Array, list[str]]:
    """The picture files or the pixels, and each column's role."""
    header, types = rows.column_names, [str(kind) for kind in rows.schema.types]
    nested = [
        n for n, kind in enumerate(types) if ("binary" in kind or "list<" in kind) and not account.skips(header[n])
    ]
    nested = [n for n in nested if "binary" in types[n]] or nested
    simple = [n for n, kind in enumerate(types) if not any(word in kind for word in ("binary", "list<", "struct<"))]
    first = [[str(value) for value in _values(rows[n][:40])] if n in simple else [] for n in range(len(header))]
    if not nested:
        layout = table_layout.named_layout(header, first, account)
        if layout is None:
            raise InputError("it is ambiguous which column is the label; choose one with --label-column")
        pixels = np.stack([rows[n].to_numpy() for n, role in enumerate(layout.roles) if role == "pixel"], axis=1)
        return table.as_images(pixels, layout), layout.roles
    names = " and ".join(header[n] for n in nested)
    require(len(nested) == 1, f"the columns {names} could each hold the images; leave all but one out with --skip")
    roles = table_layout.other_roles(header, first, simple, account)
    column = rows[nested[0]]
    if "binary" not in types[nested[0]]:
        return _from_lists(column.combine_chunks()), roles
    fields = (
        dict(zip([f.name for f in column.type], column.flatten(), strict=True)) if "struct<" in types[nested[0]] else {}
    )
    contents = _values(fields.get("bytes", column))
    paths = _values(fields["path"]) if "path" in fields else [None] * len(rows)
    require(all(isinstance(c, bytes) for c in contents), "some rows only name their picture, and do not hold it")
    return [
        Entry((path or str(row),), f"{entry.label}, row {row}", len(content), partial(io.BytesIO, content))
        for row, (content, path) in enumerate(zip(contents, paths, strict=True), 1)
    ], roles


def _from_lists(values: Any) -> Array:
    shape = [len(values)]
    while hasattr(values, "value_lengths"):
        lengths = np.unique(values.value_lengths().to_numpy(zero_copy_only=False))
        require(len(lengths) == 1, "its lists of pixels differ in length")
        shape, values = [*shape, int(lengths[0])], values.flatten()
    return values.to_numpy(zero_copy_only=False).reshape(shape)


def _column(rows: Any, roles: list[str], role: str) -> Array | None:
    if role not in roles:
        return None
    values = _values(rows[roles.index(role)])
    if all(value is None for value in values):
        return None
    require(None not in values, f"the column {rows.column_names[roles.index(role)]} has empty cells")
    within_limit(4 * len(values) * max(len(str(value)) for value in set(values)))
    return np.array(values)


def _class_names(rows: Any, roles: list[str]) -> tuple[str, ...] | None:
    """The names that Hugging Face keeps in the file's metadata."""
    try:
        features = json.loads((rows.schema.metadata or {})[b"huggingface"])["info"]["features"]
        return tuple(map(str, features[rows.column_names[roles.index("label")]]["names"]))
    except (KeyError, TypeError, ValueError):
        return None
