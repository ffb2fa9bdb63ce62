"""Runs a study: a map of `run_trial` over its runs, each saved as it ends and never repeated."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from toolz import groupby

from fnnet.core.checks import checked, require
from pipelines.data.load import Data, load_data
from pipelines.files import LOCK, PathLike, contents, locked, write_json
from pipelines.studies import estimate, statistics, store
from pipelines.studies.catalog import STUDIES
from pipelines.studies.design import SWEEP_SEED, Arm, Condition, Study
from pipelines.studies.executors import Pool, pool
from pipelines.studies.store import TRIALS
from pipelines.studies.trials import Trial, run_trial, trial_of
from pipelines.watch import Interrupted, say

Rows = list[dict[str, Any]]


class Entry(NamedTuple):
    """A trial, with its names in the results and the file of its outcome."""

    names: dict[str, Any]
    trial: Trial
    file: Path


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
    **choices: Any,
) -> dict[str, Any]:
    """Runs a `Study`, or one of the built-in ones by name, into `out` (studies/NAME by default).

    Returns what `results.json` holds: `table`, `findings`, `runs` and `sweep`. The runs go to `executor`, to the Dask
    `scheduler` at that address, or else to `workers` local processes. `choices` say how the data is read.
    """
    require(isinstance(study, Study) or study in STUDIES, f"there is no study {study}; there are {', '.join(STUDIES)}")
    require(workers is None or workers > 0, f"--workers must be above 0, got {workers}")
    plan = STUDIES[study] if isinstance(study, str) else study
    plan = plan.quick() if quick else plan
    folder = Path("studies", plan.name + "-quick" * quick) if out is None else Path(out)
    is_free = (folder / TRIALS).is_dir() or (not folder.is_file() and set(contents(folder)) <= {LOCK})
    require(is_free, f"{folder} holds something other than a study; choose another --out")
    require(not (choices and isinstance(data, Data)), f"give {', '.join(choices)} to load_data, as the data is loaded")
    loaded, tell = data if isinstance(data, Data) else load_data(data, **choices), (lambda *_: None) if quiet else say
    with pool((loaded.train, loaded.validation), executor, scheduler, workers) as workforce:
        (folder / TRIALS).mkdir(parents=True, exist_ok=True)
        with locked(folder):
            try:
                results = _results(plan, loaded, *_run(plan, loaded, folder, workforce, tell))
            except KeyboardInterrupt:
                raise Interrupted(f"{folder} keeps the finished runs; the same command goes on from there") from None
            from pipelines.studies.report import write_study_report

            write_study_report(folder, results)
    return results | {"report": str(folder / "report.html")}


def _run(plan: Study, data: Data, folder: Path, workforce: Pool, tell: Callable[..., None]) -> tuple[Rows, Rows]:
    """The outcomes of the sweep of rates, and of the main trials."""
    cases, source = list(product(plan.conditions, plan.arms)), store.data_facts(data)

    def entries(condition: Condition, arm: Arm, rate: float) -> list[Entry]:
        unseeded, names = trial_of(plan, arm, condition, rate, data), {"condition": condition.name, "arm": arm.name}
        trials = {seed: unseeded.with_seed(seed) for seed in map(int, condition.seeds)}
        return [
            Entry(names | {"rate": rate, "seed": seed}, trial, store.file_of(folder, arm.name, trial, source))
            for seed, trial in trials.items()
        ]

    def main_entries(swept: Rows) -> list[Entry]:
        by_case = groupby(["condition", "arm"], swept)
        return [
            e for c, arm in cases for e in entries(c, arm, _best_rate(by_case.get((c.name, arm.name)), arm.rates[0]))
        ]

    sweep = [
        entry
        for condition, arm in cases
        for rate in (arm.rates if len(arm.rates) > 1 else ())
        for entry in entries(replace(condition, epochs=math.ceil(condition.epochs / 4), seeds=[SWEEP_SEED]), arm, rate)
    ]
    is_swept = all(store.saved(entry.file) for entry in sweep)
    main = main_entries(_outcomes(sweep, workforce, tell) if is_swept else [])  # else a guess, for the estimate
    left = [entry.trial for entry in sweep + main if not store.saved(entry.file)]
    duration, slots = estimate.duration(left, data, workforce.slots), workforce.slots
    tell(f"study {plan.name}: {len(left)} of {len(sweep + main)} runs to do, {slots} at a time, about {duration}")
    tell(*str(data).split("\n"))
    swept = _outcomes(sweep, workforce, tell)
    return swept, _outcomes(main if is_swept else main_entries(swept), workforce, tell)


def _outcomes(entries: list[Entry], workforce: Pool, tell: Callable[..., None]) -> Rows:
    """Runs the trials that have no saved outcome, and saves each as it ends."""
    waiting = {entry.file: entry for entry in entries if not store.saved(entry.file)}
    futures = {workforce.executor.submit(run_trial, entry.trial, workforce.data): entry for entry in waiting.values()}
    for number, future in enumerate(workforce.completed(futures), 1):
        write_json(futures[future].file, result := future.result())
        case = "{condition}, {arm}, rate {rate:g}, seed {seed}".format(**futures[future].names)
        outcome = result["diverged"] or f"validation error {result['curve'][-1]['validation_error']:.2%}"
        tell(f"{number}/{len(futures)}  {case}: {outcome}")
    return [entry.names | (store.saved(entry.file) or {}) for entry in entries]


def _results(plan: Study, data: Data, swept: Rows, runs: Rows) -> dict[str, Any]:
    cases = list(product(plan.conditions, plan.arms))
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


def _best_rate(runs: Rows | None, default: float) -> float:
    finished = [run for run in runs or () if not run["diverged"]]
    scores = [
        (run["curve"][-1]["validation_error"], run["curve"][-1]["validation_loss"], run["rate"]) for run in finished
    ]
    return float(min(scores)[2]) if scores else default
