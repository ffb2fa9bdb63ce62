"""The choices that settle how data is read. Each field is a keyword of `load_data` and a flag."""

from dataclasses import dataclass, field, fields
from typing import Any

from typeguard import TypeCheckError, check_type

from fnnet import InputError
from fnnet.core.checks import as_python, require


def _choice(metavar: str, help: str) -> Any:
    return field(default=None, metadata={"help": help, "metavar": metavar})


@dataclass(frozen=True)
class Reading:
    """None leaves a choice to the data. Where the data does not settle it, loading stops and names the flag."""

    split: str | None = _choice("NAME", "which data set, where a folder holds several, as EMNIST's does")
    image_size: int | None = _choice("N", "bring each picture's short side to N, and keep the central square")
    label_column: str | None = _choice("NAME", "a table's column of labels: its name or number, first, last or none")
    label_level: int | None = _choice("N", "which level of folders names the classes; the outermost is 1")
    pixel_range: str | None = _choice("LOW:HIGH", "the stored values of black and white, as in 0:16")
    row_shape: str | None = _choice("SHAPE", "the order of a row of pixels, as in 28x28, 3x32x32 or 32x32x3")
    class_case: str | None = _choice("WHICH", "merge or keep classes whose names differ only in case, as cat and Cat")
    skip: str | None = _choice("NAMES", "files, folders or columns to leave out, as in extra,*.gif")

    def __post_init__(self) -> None:
        for choice in fields(self):
            value, flag = as_python(getattr(self, choice.name)), "--" + choice.name.replace("_", "-")
            try:
                vars(self)[choice.name] = check_type(value, choice.type)
            except TypeCheckError as error:
                raise InputError(f"{flag} cannot be {value!r}: {error}") from None
            require(not isinstance(value, int) or value > 0, f"{flag} must be above 0, got {value}")
        require(
            self.class_case in (None, "merge", "keep"), f"--class-case must be merge or keep, not {self.class_case}"
        )
