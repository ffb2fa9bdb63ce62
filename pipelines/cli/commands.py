"""A function for each command. Its docstring is its help, and it may return an exit status."""

import json
import sys
from itertools import takewhile
from pathlib import Path
from typing import Any

import pipelines
from pipelines.text import as_argument, printable


def train(**options: Any) -> None:
    """Train a network, on the embedded MNIST by default."""
    from pipelines.inference.measures import figures
    from pipelines.runs.advice import resume_command
    from pipelines.watch import say

    run = pipelines.train(**options)
    accuracy = "no test accuracy" if run.test_accuracy is None else f"test accuracy {run.test_accuracy:.2%}"
    result = f"test {figures(run.test_scores)}" if run.test_scores else accuracy
    print(printable(f"{result} after {run.steps:,} steps; saved in {run.path}"))
    if not run.finished:
        say(f"go on with: {resume_command(run)}")
    elif run.test_accuracy is not None and not (run.path / "report.html").exists():
        say(f"for its report: fnnet report {as_argument(run.path)}")


def evaluate(as_json: bool = False, **options: Any) -> None:
    """Score a run: accuracy, loss, each class, and the confusion matrix."""
    from pipelines.inference.measures import as_text
    from pipelines.watch import say

    result = pipelines.evaluate(**options)
    say(*result["notes"])
    print((json.dumps if as_json else as_text)(result))


def predict(run: str, inputs: list[str], as_json: bool = False, **options: Any) -> int:
    """Classify pictures or the rows of a data file."""
    from pipelines.inference.predicting import as_text

    more = list(takewhile(lambda path: Path(path, "run.json").exists(), inputs[:-1]))
    rows = pipelines.predict([run, *more], inputs[len(more) :], **options)
    for row in rows:
        if "error" in row:
            print(printable(f"fnnet: error: {row['error']}"), file=sys.stderr)
        else:
            print(json.dumps(row) if as_json else as_text(row))
    return any("error" in row for row in rows)


def export(run: str, path: str) -> None:
    """Write a run's model as ONNX."""
    pipelines.export(run, path)
    print(path)


def report(**options: Any) -> None:
    """Write a run's HTML report."""
    print(pipelines.report(**options))


def summary(**options: Any) -> None:
    """Show each layer's output shape, parameters and multiply-adds."""
    print(pipelines.summary(**options))


def study(as_json: bool = False, **options: Any) -> None:
    """Measure what one of AlexNet's ideas is worth, over several seeds."""
    from pipelines.studies.wording import as_text

    print((json.dumps if as_json else as_text)(pipelines.study(**options)))


def bench(as_json: bool = False, layers: bool = False, project: bool = False, **options: Any) -> None:
    """Time fnnet beside PyTorch, JAX and ONNX Runtime, or time a model's layers."""
    from fnnet.core.checks import require
    from pipelines.benchmarks import compare, projection
    from pipelines.benchmarks import layers as per_layer
    from pipelines.runs.summary import model_for

    own = {name: options.pop(name) for name in ("cases", "rounds", "compile") if name in options}
    if layers:
        fix = "choose with --model, --recipe or --run"
        require(
            not project and not any(own.values()), f"--layers takes no CASE, --rounds, --compile or --project; {fix}"
        )
        batch = {"batch_size": options.pop("batch_size")} if "batch_size" in options else {}
        print((json.dumps if as_json else per_layer.as_text)(pipelines.time_layers(*model_for(**options), **batch)))
    else:
        require(not options, f"--{', --'.join(options).replace('_', '-')} only goes with --layers")
        if project:
            require(not own.pop("compile", False), "--project times no peer, so it takes no --compile")
            print((json.dumps if as_json else projection.as_text)(projection.project(**own)))
        else:
            print((json.dumps if as_json else compare.as_text)(pipelines.bench(**own)))
