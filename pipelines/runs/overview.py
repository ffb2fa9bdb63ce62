"""A run at a glance: what it is, how far it has come, and its epochs."""

from collections.abc import Sequence

from fnnet.core.contract import is_statistic
from fnnet.display import Table
from fnnet.metrics import Epoch
from fnnet.trees import leaves
from pipelines.data.load import size
from pipelines.data.names import listed
from pipelines.inference.measures import FORMS
from pipelines.notebook import Shown, shown
from pipelines.runs.run import Run

FIRST, LAST = 4, 8  # the epochs that a long run shows
COLUMNS = {"train_loss": ".4f", "train_error": ".2%", "validation_loss": ".4f", "validation_error": ".2%"}


def overview(run: Run) -> Shown:
    """What `print(run)` and a notebook show."""
    settings, params = run.settings, leaves(run.params)
    parameters = sum(value.size for path, value in params.items() if not is_statistic(path))
    state = "stopped early" if run.stopped_early else "finished" if run.finished else "not finished"
    scores = {**run.test_scores, "accuracy": run.test_accuracy}
    test = ", ".join(form.format(scores[name]) for name, form in FORMS.items() if scores.get(name) is not None)
    facts = {
        "run": run.path,
        "model": f"{settings.network.model}, with {parameters:,} parameters, on inputs of {size(run.input_shape)}",
        "classes": listed(run.classes, 12),
        "recipe": f"{settings.course.recipe}, with the optimizer {settings.update.optimizer}",
        "progress": f"{len(run.history)} of {settings.course.epochs} epochs, {run.steps:,} steps, {state}",
        "test": test,
    }
    table = Table((), [(name, fact) for name, fact in facts.items() if fact], 2)
    return shown(table, "", _epochs(run.history)) if run.history else shown(table)


def _epochs(history: Sequence[Epoch]) -> Table:
    columns = {name: form for name, form in COLUMNS.items() if all(getattr(row, name) is not None for row in history)}
    rows = [[row.epoch, *(format(getattr(row, name), form) for name, form in columns.items())] for row in history]
    if len(rows) > FIRST + LAST + 1:
        rows[FIRST:-LAST] = [["…"] * len(rows[0])]
    return Table(["epoch", *(name.replace("_", " ") for name in columns)], rows, 0)
