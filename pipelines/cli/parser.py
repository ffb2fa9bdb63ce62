"""The commands' flags. A flag that is not given is not passed on, so each default stands in one place."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction
from collections.abc import Collection
from dataclasses import Field, fields
from typing import Any, NoReturn, get_args

import fnnet
from pipelines.cli import commands, data
from pipelines.settings.group import CUSTOM, flag
from pipelines.settings.whole import GROUP_OF, GROUPS
from pipelines.text import printable

HEADINGS = {
    "course": "the run", "reading": "reading the data", "inputs": "augmentation and normalising",
    "network": "the network", "objective": "the loss", "update": "the optimizer", "rates": "the schedule",
}  # fmt: skip
READING = [name for name, group in GROUP_OF.items() if group == "reading"]
READING_FOR_A_RUN = [name for name in READING if name != "image_size"]  # a run has its own size
SHAPING = ["recipe", "crop", *READING, *(name for name, group in GROUP_OF.items() if group == "network")]
SHARED: dict[str, dict[str, Any]] = {
    "--data": {"metavar": "PATH", "help": "a file, a folder, an archive or a data set's name"},
    "--workers": {"type": int, "metavar": "N", "help": "cores to use; this never changes a result"},
    "--json": {"action": "store_true", "dest": "as_json", "help": "print JSON"},
}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)} (see {self.prog} --help)\n")


def _add_settings(command: ArgumentParser, names: Collection[str]) -> None:
    """A flag for each of these settings, under its group's heading."""
    for title, group in GROUPS.items():
        if settings := [setting for setting in fields(group) if setting.name in names]:
            section = command.add_argument_group(HEADINGS[title])
            for setting in settings:
                default = f" (classic: {setting.default})" if setting.default else ""
                section.add_argument(flag(setting.name), help=setting.metadata["help"] + default, **_form(setting))


def _form(setting: Field) -> dict[str, Any]:
    kind: Any = next(iter(get_args(setting.type)), setting.type)
    if choices := setting.metadata.get("choices"):
        return {"choices": [choice for choice in choices if choice != CUSTOM]}
    if kind is bool:
        return {"action": BooleanOptionalAction}
    return {"type": kind, "metavar": setting.metadata.get("metavar") or {int: "N", float: "X", str: "NAME"}[kind]}


def parser() -> ArgumentParser:
    """The parser of all commands. It sets `command` to the function to call with the other values."""
    root = _Parser(prog="fnnet", description="Convolutional networks from scratch in NumPy.")
    root.add_argument("--version", action="version", version=f"fnnet {fnnet.__version__}")
    subparsers = root.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, *shared: str, usage: str | None = None) -> ArgumentParser:
        function = getattr(commands, name)
        command = subparsers.add_parser(
            name, help=function.__doc__, description=function.__doc__, usage=usage, argument_default=SUPPRESS
        )
        command.set_defaults(command=function)
        for option in shared:
            command.add_argument(option, **SHARED[option])
        return command

    train = add("train", "--data", "--workers", usage="%(prog)s [options]")
    train.add_argument("--out", metavar="RUN", help="the new run folder (default: runs/RECIPE-N)")
    train.add_argument("--resume", metavar="RUN", help="go on with a saved run")
    train.add_argument("--max-steps", type=int, metavar="N", help="stop after N more steps, save and evaluate")
    train.add_argument("--report", action=BooleanOptionalAction, help="write report.html (default: unless fast)")
    _add_settings(train, GROUP_OF)

    evaluate = add("evaluate", *SHARED)
    evaluate.add_argument("runs", nargs="+", metavar="RUN", help="several runs make an ensemble")
    evaluate.add_argument("--ten-crop", action=BooleanOptionalAction, help="average five crops and their mirrors")
    _add_settings(evaluate, READING_FOR_A_RUN)

    predict = add("predict", "--workers", "--json")
    predict.add_argument("run", metavar="RUN", help="more run folders after it make an ensemble")
    predict.add_argument("inputs", nargs="+", metavar="INPUT", help="pictures, folders of them, or data files")
    predict.add_argument("--kaggle", "--csv", metavar="FILE", help="also write an ImageId,Label CSV")
    predict.add_argument("--save-inputs", metavar="FOLDER", help="save what the network saw, as PNG")
    _add_settings(predict, READING_FOR_A_RUN)

    data.add_command(subparsers)

    export = add("export")
    export.add_argument("run", metavar="RUN")
    export.add_argument("path", metavar="FILE.onnx")

    report = add("report", "--data")
    report.add_argument("run", metavar="RUN")
    _add_settings(report, READING_FOR_A_RUN)

    summary = add("summary", "--data")
    summary.add_argument("run", nargs="?", metavar="RUN", help="a saved run, instead of the flags")
    _add_settings(summary, SHAPING)

    study = add("study", "--data", "--workers", "--json")
    study.add_argument("study", metavar="NAME", help="dropout, optimizers, activation, pooling, lrn or init")
    study.add_argument("--out", metavar="DIR", help="default: studies/NAME")
    study.add_argument("--quick", action="store_true", help="a small form that takes a minute or two")
    study.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    _add_settings(study, READING)

    bench = add("bench", "--json")
    bench.add_argument("cases", nargs="*", metavar="CASE", help="the cases to time (default: all but the largest)")
    bench.add_argument("--rounds", type=int, metavar="N", help="alternating rounds (default: 5)")
    bench.add_argument("--layers", action="store_true", help="instead, time each layer of --run or of the model")
    bench.add_argument("--run", metavar="RUN", help="the run whose layers to time")
    _add_settings(bench, (*SHAPING, "batch_size"))
    return root
