"""Says what kind of file an entry is, by its name or, where that is not enough, by its first bytes."""

import re
from contextlib import suppress

from fnnet import InputError
from pipelines.data.sources import ARCHIVE, Entry

IDX_NAME = re.compile(r"[-._](idx\d?|ubyte)([-._]\w+)?( ?\(\d+\))?(\.gz)?$", re.IGNORECASE)
# The first quote is escaped so that typeguard does not parse the pattern as a Python string and warn.
NUMBER = re.compile(r'\"?[-+]?[\d.]+(e[-+]?\d+)?"?', re.IGNORECASE)
CIFAR_PIXELS = 3 * 32 * 32
READ_BY_SUFFIX = {".csv": "csv", ".tsv": "csv", ".npz": "npz", ".npy": "npz", ".mat": "mat", ".parquet": "parquet"}
TEXTS = {".csv", ".tsv", ".txt", ".dat", ".data", ".tra", ".tes", ".train", ".test", ".jsonl"}
DOCUMENTS = {
    ".md", ".rst", ".pdf", ".html", ".htm", ".doc", ".docx", ".json", ".xml", ".yaml", ".yml", ".toml", ".cfg", ".ini",
    ".db", ".log", ".names", ".py", ".pyc", ".ipynb", ".m", ".r", ".sh", ".bat", ".url", ".onnx", ".safetensors",
}  # fmt: skip
AS_NPZ = 'save its arrays with numpy.savez("data.npz", x=images, y=labels)'
UNREAD = {
    "pickle": (
        "a Python pickle, which is never loaded, because it can run any code. For CIFAR, use --data cifar10, "
        f"--data cifar100 or its binary version. If you trust the file, load it yourself and {AS_NPZ}"
    ),
    "hdf5": f"an HDF5 file, which fnnet does not read. Open it with h5py, and {AS_NPZ}",
    "workbook": 'a workbook, which fnnet does not read. Save it as "CSV UTF-8"',
    "arrow": "an Arrow file, which fnnet does not read. Write it with the data set's to_parquet()",
    "tfrecord": f"a TFRecord file, which fnnet does not read. Open it with TensorFlow, and {AS_NPZ}",
    "packed": "a kind of archive that fnnet does not open. Unpack it first",
}
UNREAD_SUFFIXES = {
    "pickle": (".pkl", ".pickle", ".p", ".pt", ".pth", ".joblib"),
    "hdf5": (".h5", ".hdf5", ".hdf"),
    "workbook": (".xlsx", ".xls", ".ods"),
    "arrow": (".arrow", ".feather"),
    "tfrecord": (".tfrecord", ".tfrecords", ".tfrec"),
    "packed": (".7z", ".rar", ".xz", ".bz2", ".zst"),
}
BY_SUFFIX = (
    dict.fromkeys(DOCUMENTS, "document")
    | {suffix: kind for kind, suffixes in UNREAD_SUFFIXES.items() for suffix in suffixes}
    | dict.fromkeys((".jpg", ".jpeg", ".png", ".heic", ".heif", ".hif"), "pictures")
)


def format_of(entry: Entry) -> str | None:
    """The format of a file that holds many images, as far as its name tells. Other files have none."""
    if entry.suffix in READ_BY_SUFFIX:
        return READ_BY_SUFFIX[entry.suffix]
    if entry.suffix == ".bin" and entry.size and not all(entry.size % (CIFAR_PIXELS + n) for n in (1, 2)):
        return "cifar"
    return "idx" if IDX_NAME.search(entry.route[-1]) else "csv" if entry.suffix in TEXTS else None


def is_picture(entry: Entry) -> bool:
    """Whether this name's extension is HEIC's, or that of a picture that Pillow opens."""
    if entry.suffix in BY_SUFFIX:
        return BY_SUFFIX[entry.suffix] == "pictures"
    from PIL import Image

    return Image.registered_extensions().get(entry.suffix, "HDF5") in Image.OPEN.keys() - {"HDF5", "MPEG"}


def kinds_of(files: list[Entry]) -> list[str]:
    """For each file: its format, "pictures", "table" (of labels, perhaps), a key of `UNREAD`, or why it is no data."""
    kinds = [_by_name(file) for file in files]
    if set(kinds) <= {"pictures", "document"}:
        return kinds
    stems = {_stem(file) for file, kind in zip(files, kinds, strict=True) if kind == "pictures"}
    return [
        "companion" if kind != "pictures" and _is_companion(file, kind, stems) else _by_content(file, kind)
        for file, kind in zip(files, kinds, strict=True)
    ]


def _stem(file: Entry) -> tuple[str, ...]:
    return (*file.route[:-1], file.route[-1].rpartition(".")[0])


def _is_companion(file: Entry, kind: str, stems: set[tuple[str, ...]]) -> bool:
    """A file that tells more about one picture, such as its boxes. A large table beside its preview is none."""
    is_nested_or_small = len(file.route) > 1 and (kind != "csv" or file.size < 2000)
    return (kind == "unknown" or (is_nested_or_small and len(stems) > 10)) and _stem(file) in stems


def _by_name(file: Entry) -> str:
    if (kind := BY_SUFFIX.get(file.suffix)) == "pictures":
        return "pictures"
    if ARCHIVE.search(file.route[-1]):
        return "archive"
    if file.route[-1].lower().startswith(("readme", "license", "licence")):
        return "document"
    if file.suffix == ".json" and "label" in file.route[-1].lower():
        return "table"
    return kind or format_of(file) or ("pictures" if is_picture(file) else "unknown")


def _by_content(file: Entry, kind: str) -> str:
    if kind in ("csv", "unknown", "mat"):
        with suppress(InputError), file.open() as stream:  # a damaged file is reported if it is read
            start = stream.read(1 << 16 if kind == "csv" else 16)
            if start.startswith((b"\x89HDF", b"MATLAB 7.3")):
                return "hdf5"
            if re.match(rb"\x80[\x02-\x05]", start):
                return "pickle"
            if kind == "csv" and not _has_pixel_rows(start.decode(errors="replace").replace("\0", "")):
                return "table"
    return kind


def _has_pixel_rows(text: str) -> bool:
    """Whether a line has many numbers, or a header has many names. Tables of labels are narrower."""
    lines = [re.split(r"[,;|\s]+", line) for line in text.splitlines()[:40]]
    least = 200 if re.search(r"\.(jpe?g|png|bmp|tiff?|heic)\b", text, re.IGNORECASE) else 25
    return any(sum(bool(NUMBER.fullmatch(cell)) for cell in cells) >= least for cells in lines) or (
        len(text) > 1 << 15 and len(lines) == 1
    )
