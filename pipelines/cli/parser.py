"""The commands' flags. A flag that is not given is not passed on, so each default stands in one place."""

from argparse import SUPPRESS, Action, ArgumentParser, BooleanOptionalAction
from collections.abc import Collection
from typing import Any, NoReturn

from pipelines.cli import commands, data
from pipelines.text import printable

ALL = ("course", "reading", "inputs", "network", "objective", "update", "rates")
SHAPING = ("recipe", "crop", "reading", "network")
SHARED: dict[str, dict[str, Any]] = {
    "--data": {"metavar": "PATH", "help": "a file, a folder, an archive or a data set's name"},
    "--workers": {"type": int, "metavar": "N", "help": "cores to use; this never changes a result"},
    "--json": {"action": "store_true", "dest": "as_json", "help": "print JSON"},
}


class _Parser(ArgumentParser):
    """A command gets the flags of its settings only when it is chosen, because the settings load NumPy."""

    settings: tuple[Collection[str], str] | None = None

    def parse_known_args(self, *arguments: Any, **options: Any) -> Any:
        if self.settings:
            from pipelines.cli.flags import add_settings

            add_settings(self, *self.settings)
            self.settings = None
        return super().parse_known_args(*arguments, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)} (see {self.prog} --help)\n")


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from fnnet import __version__

        print(f"fnnet {__version__}")
        parser.exit()


def _add_settings(command: Any, names: Collection[str], without: str = "") -> None:
    command.settings = names, without


def parser() -> ArgumentParser:
    """The parser of all commands. It sets `command` to the function to call with the other values."""
    root = _Parser(prog="fnnet", description="Convolutional networks from scratch in NumPy.")
    root.add_argument("--version", action=_Version, nargs=0, default=SUPPRESS, help="show the version and exit")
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
    train.add_argument(
        "--from", dest="start", metavar="RUN_OR_NAME", help="start from a run's weights, or from timm/resnet18.a1_in1k"
    )
    train.add_argument("--resume", metavar="RUN", help="go on with a saved run")
    train.add_argument("--max-steps", type=int, metavar="N", help="stop after N more steps, save and evaluate")
    train.add_argument("--report", action=BooleanOptionalAction, help="write report.html (default: unless fast)")
    _add_settings(train, ALL)

    evaluate = add("evaluate", *SHARED)
    evaluate.add_argument("runs", nargs="+", metavar="RUN", help="several runs make an ensemble")
    evaluate.add_argument("--ten-crop", action=BooleanOptionalAction, help="average five crops and their mirrors")
    _add_settings(evaluate, ["reading"], without="image_size")

    predict = add("predict", "--workers", "--json")
    predict.add_argument("run", metavar="RUN", help="more run folders after it make an ensemble")
    predict.add_argument("inputs", nargs="+", metavar="INPUT", help="pictures, folders of them, or data files")
    predict.add_argument("--kaggle", "--csv", metavar="FILE", help="also write an ImageId,Label CSV")
    predict.add_argument("--save-inputs", metavar="FOLDER", help="save what the network saw, as PNG")
    _add_settings(predict, ["reading"], without="image_size")

    _add_settings(data.add_command(subparsers), ["reading"])

    export = add("export")
    export.add_argument("run", metavar="RUN")
    export.add_argument("path", metavar="FILE.onnx")

    report = add("report", "--data")
    report.add_argument("run", metavar="RUN")
    _add_settings(report, ["reading"], without="image_size")

    summary = add("summary", "--data")
    summary.add_argument("run", nargs="?", metavar="RUN", help="a saved run, instead of the flags")
    _add_settings(summary, SHAPING)

    study = add("study", "--data", "--workers", "--json")
    study.add_argument(
        "study", metavar="NAME", help="activation, lrn, augmentation, dropout, depth, pooling, init or optimizers"
    )
    study.add_argument("--out", metavar="DIR", help="default: studies/NAME")
    study.add_argument("--quick", action="store_true", help="a small form that takes a minute or two")
    study.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    _add_settings(study, ["reading"])

    bench = add("bench", "--json")
    bench.add_argument("cases", nargs="*", metavar="CASE", help="the cases to time (default: all but the largest)")
    bench.add_argument("--rounds", type=int, metavar="N", help="alternating rounds (default: 5)")
    bench.add_argument("--layers", action="store_true", help="instead, time each layer of --run or of the model")
    bench.add_argument("--compile", action="store_true", help="let PyTorch try torch.compile too, which takes minutes")
    bench.add_argument("--project", action="store_true", help="instead, project training steps onto more cores")
    bench.add_argument("--run", metavar="RUN", help="the run whose layers to time")
    _add_settings(bench, (*SHAPING, "batch_size"))
    return root
