"""What to tell the user after a run that started from trained weights, stopped, diverged or learned nothing."""

from typing import Any

from pipelines.data.names import listed
from pipelines.inference.measures import chance
from pipelines.runs.run import Run
from pipelines.settings.update import OPTIMIZERS
from pipelines.terms import is_command_line
from pipelines.text import as_argument


def resume_command(run: Run) -> str:
    """The command that takes the run further, or for a script the call."""
    if not is_command_line():
        return f"out={str(run.path)!r} and resume=True, in the same call of train"
    return f"fnnet train --resume {as_argument(run.path)}"


def on_start(run: Run) -> list[str]:
    """What a run has kept of the weights that it started from. A stage that is kept whole is named once."""
    if not (start := run.start):
        return []
    mixed = {name.partition(".")[0] for name in start.new}
    kept = dict.fromkeys(name if (stage := name.partition(".")[0]) in mixed else stage for name in start.kept)
    new = f"new: {listed(start.new, 12)}" if start.new else "no layer is new"
    names = [*filter(None, [run.settings.update.freeze]), *["the batch norms"] * run.settings.update.freeze_norms]
    frozen = f"; frozen: {' and '.join(names)}" if names else ""
    return [f"kept from {start.source}: {listed(kept, 12)}; {new}{frozen}"]


def on_divergence(run: Run) -> str:
    """A run's rate cannot change, so the way on is a new run."""
    return f"start a new run, in another --out folder, with {_lower_rate(run)} ({run.path} keeps its last checkpoint)"


def on_result(run: Run, scores: dict[str, Any]) -> list[str]:
    """Remarks on a run's scores on its own test set."""
    notes = ["with early stopping, the weights of the best epoch are kept"] if run.best and run.finished else []
    if run.finished and run.classes and (share := chance(scores)):
        notes.append(
            f"the test accuracy is near chance, as always naming one class gives {share:.0%}; {_remedy(run, share)}"
        )
    return notes


def _remedy(run: Run, share: float) -> str:
    if (run.history[-1].train_error or 0) < (1 - share) / 2:
        return "the training images were learned, so check the labels, add images, or augment them with --shift 2"
    if run.stopped_early:
        return f"it stopped after {run.steps:,} steps, so try a new run with a higher --early-stopping, or none"
    return f"try a new run with --recipe best, with more --epochs, or with {_lower_rate(run)}"


def _lower_rate(run: Run) -> str:
    update = run.settings.update
    if not update.lr:
        return "a lower rate in your optimizer"
    return f"a lower rate, such as --lr {min(update.lr / 10, OPTIMIZERS[update.optimizer].rate):g}"
