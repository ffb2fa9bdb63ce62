"""Runs a study: a map of `run_trial` over its runs, each saved as it ends and never repeated."""

import json
import math
from collections.abc import Callable
from concurrent.futures import Executor, as_completed
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from toolz import groupby

from fnnet.core.checks import checked, require
from pipelines.data.load import Data, fingerprint, load_data
from pipelines.files import LOCK, PathLike, locked, write_json
from pipelines.identity import identify
from pipelines.studies import design, estimate, statistics
from pipelines.studies.catalog import STUDIES
from pipelines.studies.design import SWEEP_SEED, Study, Trial
from pipelines.studies.executors import Pool, pool
from pipelines.watch import Interrupted, say

TRIALS_SINCE = "0.1.0"  # the oldest release whose saved runs mean the same; it is part of their names
Trials = dict[tuple[str, str, float, int], Trial]  # by condition, arm, rate and seed


@checked
def study(
    study: Study | str,
    *,
    out: PathLike | None = None,
    data: Data | PathLike | None = None,
    quick: bool = False,
    executor: Executor | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Runs a `Study`, or one of the built-in ones by name, into `out` (studies/NAME by default).

    Returns what `results.json` holds: `table`, `findings`, `runs` and `sweep`. The runs go to `executor`, to the Dask
    `scheduler` at that address, or else to `workers` local processes.
    """
    require(isinstance(study, Study) or study in STUDIES, f"there is no study {study}; there are {', '.join(STUDIES)}")
    require(workers is None or workers > 0, f"--workers must be above 0, got {workers}")
    plan = STUDIES[study] if isinstance(study, str) else study
    plan = plan.quick() if quick else plan
    folder = Path("studies", plan.name + "-quick" * quick) if out is None else Path(out)
    is_free = (folder / "trials").is_dir() or all(path.name == LOCK for path in folder.glob("*"))
    require(is_free, f"{folder} holds something other than a study; choose another --out")
    loaded = data if isinstance(data, Data) else load_data(data)
    (folder / "trials").mkdir(parents=True, exist_ok=True)
    with locked(folder), pool((loaded.train, loaded.validation), executor, scheduler, workers) as workforce:
        try:
            results = _results(plan, loaded, folder, workforce, (lambda _: None) if quiet else say)
        except KeyboardInterrupt:
            raise Interrupted(f"{folder} keeps the finished runs; the same command goes on from there") from None
        from pipelines.studies.report import write_study_report

        write_study_report(folder, results)
    return results | {"report": str(folder / "report.html")}


def _results(plan: Study, data: Data, folder: Path, workforce: Pool, tell: Callable[[str], None]) -> dict[str, Any]:
    make = partial(design.trial, plan, train=data.train, classes=len(data.classes))
    source = fingerprint(data.train), fingerprint(data.validation), TRIALS_SINCE
    cases = [(condition, arm) for condition in plan.conditions for arm in plan.arms]

    def file_of(trial: Trial) -> Path:
        return folder / "trials" / f"{identify((trial, source))}.json"

    sweep: Trials = {
        (c.name, arm.name, rate, SWEEP_SEED): make(arm, replace(c, epochs=math.ceil(c.epochs / 4)), rate, SWEEP_SEED)
        for c, arm in cases
        for rate in (arm.rates if len(arm.rates) > 1 else ())
    }

    def main_trials(swept: list[dict[str, Any]]) -> Trials:
        by_case = groupby(["condition", "arm"], swept)
        rates = [_best_rate(by_case.get((c.name, arm.name)), arm.rates[0]) for c, arm in cases]
        return {
            (c.name, arm.name, rate, seed): make(arm, c, rate, seed)
            for (c, arm), rate in zip(cases, rates, strict=True)
            for seed in c.seeds
        }

    def run_all(trials: Trials) -> list[dict[str, Any]]:
        waiting = {file_of(trial): (case, trial) for case, trial in trials.items() if _saved(file_of(trial)) is None}
        futures = {
            workforce.executor.submit(design.run_trial, t, workforce.data): path for path, (_, t) in waiting.items()
        }
        for number, future in enumerate(as_completed(futures), 1):
            write_json(futures[future], result := future.result())
            outcome = result["diverged"] or f"validation error {result['curve'][-1]['validation_error']:.2%}"
            condition, arm, rate, seed = waiting[futures[future]][0]
            tell(f"{number}/{len(futures)}  {condition}, {arm}, rate {rate:g}, seed {seed}: {outcome}")
        names = ("condition", "arm", "rate", "seed")
        return [dict(zip(names, case, strict=True)) | (_saved(file_of(trial)) or {}) for case, trial in trials.items()]

    known = all(_saved(file_of(trial)) for trial in sweep.values())
    expected = [*sweep.values(), *main_trials(run_all(sweep) if known else []).values()]
    left = [trial for trial in expected if _saved(file_of(trial)) is None]
    duration = estimate.duration(left, data, workforce.slots)
    tell(f"study {plan.name}: {len(left)} of {len(expected)} runs to do, {workforce.slots} at a time, about {duration}")
    swept = run_all(sweep)
    runs = run_all(main_trials(swept))
    by_case = groupby(["condition", "arm"], runs)
    table = [statistics.row(by_case[c.name, arm.name], by_case[c.name, plan.arms[0].name]) for c, arm in cases]
    edges = [
        f"{c.name}: the best rate of {arm.name} lies at the edge of its sweep, so a better one may lie beyond."
        for (c, arm), row in zip(cases, table, strict=True)
        if len(arm.rates) > 1 and row["rate"] in (min(arm.rates), max(arm.rates))
    ]
    return {
        "study": plan.name,
        "question": plan.question,
        "method": _method(plan, data),
        "table": table,
        "findings": statistics.findings(table) + edges,
        "runs": runs,
        "sweep": swept,
    }


def _method(plan: Study, data: Data) -> str:
    conditions = "; ".join(
        f"{c.name}: {len(data.train[: c.images]):,} training images, {c.epochs} epochs, {len(c.seeds)} seeds"
        for c in plan.conditions
    )
    return (
        f"{conditions}. Batch size {plan.batch_size}, weight decay {plan.weight_decay:g}, {len(data.validation):,} "
        "validation images. Errors are in percent, with dropout off, as mean ± standard deviation over seeds. "
        f"Δ is the paired difference from {plan.arms[0].name}, with its 95% interval."
    )


def _saved(path: Path) -> dict[str, Any] | None:
    with suppress(FileNotFoundError, ValueError):
        return dict(json.loads(path.read_bytes()))
    return None


def _best_rate(runs: list[dict[str, Any]] | None, default: float) -> float:
    finished = [run for run in runs or () if not run["diverged"]]
    scores = [
        (run["curve"][-1]["validation_error"], run["curve"][-1]["validation_loss"], run["rate"]) for run in finished
    ]
    return float(min(scores)[2]) if scores else default
