"""Runs a study: a map of `run_trial` over its runs, each saved as it ends and never repeated."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from toolz import groupby

from fnnet.core.checks import checked, require
from pipelines.data.load import Data, load_data
from pipelines.files import LOCK, PathLike, contents, locked, write_json
from pipelines.studies import estimate, statistics, store, sweep, wording
from pipelines.studies.catalog import STUDIES
from pipelines.studies.design import Study
from pipelines.studies.executors import Pool, pool
from pipelines.studies.store import TRIALS
from pipelines.studies.trials import CURVE_POINTS, Trial, run_trial, trial_of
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
    name = study if isinstance(study, str) else study.name
    folder = Path("studies", name + "-quick" * quick) if out is None else Path(out)
    is_free = (folder / TRIALS).is_dir() or (not folder.is_file() and set(contents(folder)) <= {LOCK})
    require(is_free, f"{folder} holds something other than a study; choose another --out")
    require(not (choices and isinstance(data, Data)), f"give {', '.join(choices)} to load_data, as the data is loaded")
    loaded, tell = data if isinstance(data, Data) else load_data(data, **choices), (lambda *_: None) if quiet else say
    plan = STUDIES[study](loaded) if isinstance(study, str) else study
    plan = plan.quick() if quick else plan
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
    cases, source, chance = list(product(plan.conditions, plan.arms)), store.data_facts(data), _chance(data)

    @cache
    def entries(case: int, rate: float, is_sweep: bool) -> list[Entry]:
        condition, arm = cases[case]
        condition, points = (condition.for_sweep(), 1) if is_sweep else (condition, CURVE_POINTS)
        unseeded = trial_of(plan, arm, condition, rate, data)._replace(points=points)
        trials = {seed: unseeded.with_seed(seed) for seed in map(int, condition.seeds)}
        names = {"condition": condition.name, "arm": arm.name, "rate": rate}
        return [
            Entry(names | {"seed": seed}, trial, store.file_of(folder, arm.name, trial, source))
            for seed, trial in trials.items()
        ]

    def sweep_of(case: int) -> list[Entry]:
        """The case's sweep, as wide as its saved outcomes call for."""
        given, tried = sorted(set(map(float, cases[case][1].rates))), list[Entry]()
        rates = given if len(given) > 1 else []
        while rates:
            tried += [entry for rate in rates for entry in entries(case, rate, True)]
            rates = [] if _waiting(tried) else sweep.further_rates(_rows(tried), len(given), chance)
        return sorted(tried, key=lambda entry: entry.names["rate"])

    def main_of(case: int) -> list[Entry]:
        """The case's main trials. Until its sweep is done, their rate is a guess that serves the estimate."""
        tried = sweep_of(case)
        rate = sweep.best_rate(_rows(tried)) if tried and not _waiting(tried) else float(cases[case][1].rates[0])
        return entries(case, rate, False)

    def every(part: Callable[[int], list[Entry]]) -> list[Entry]:
        return [entry for case in range(len(cases)) for entry in part(case)]

    planned = every(sweep_of) + every(main_of)
    left, slots = [entry.trial for entry in _waiting(planned)], workforce.slots
    duration = estimate.duration(left, data, slots) + ", or more if a sweep widens" * bool(_waiting(every(sweep_of)))
    tell(f"study {plan.name}: {len(left)} of {len(planned)} runs to do, {slots} at a time, about {duration}")
    tell(*str(data).split("\n"))
    while waiting := _waiting(every(sweep_of)):
        _do(waiting, workforce, tell)
    _do(_waiting(every(main_of)), workforce, tell)
    return _rows(every(sweep_of)), _rows(every(main_of))


def _waiting(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if not store.saved(entry.file)]


def _rows(entries: list[Entry]) -> Rows:
    return [entry.names | (store.saved(entry.file) or {}) for entry in entries]


def _chance(data: Data) -> float:
    """The validation error of always naming the most common class."""
    return float(1 - np.bincount(data.validation.labels).max() / len(data.validation))


def _do(entries: list[Entry], workforce: Pool, tell: Callable[..., None]) -> None:
    """Runs the trials, and saves each as it ends."""
    waiting = {entry.file: entry for entry in entries}
    futures = {workforce.executor.submit(run_trial, entry.trial, workforce.data): entry for entry in waiting.values()}
    for number, future in enumerate(workforce.completed(futures), 1):
        write_json(futures[future].file, result := future.result())
        case = "{condition}, {arm}, rate {rate:g}, seed {seed}".format(**futures[future].names)
        outcome = result["diverged"] or f"validation error {result['curve'][-1]['validation_error']:.2%}"
        tell(f"{number}/{len(futures)}  {case}: {outcome}")


def _results(plan: Study, data: Data, swept: Rows, runs: Rows) -> dict[str, Any]:
    by_case, sweeps = groupby(["condition", "arm"], runs), groupby(["condition", "arm"], swept)
    table = []
    for condition, arm in product(plan.conditions, plan.arms):
        own, first, control = (
            by_case.get((condition.name, name)) for name in (arm.name, plan.arms[0].name, arm.control)
        )
        row = statistics.row(own, first, control, condition.target, _chance(data))
        tried = sweeps.get((condition.name, arm.name), [])
        table.append(
            row | {"rates": [run["rate"] for run in tried], "at_edge": bool(tried) and sweep.is_at_edge(tried)}
        )
    return {
        "study": plan.name,
        "question": plan.question,
        "method": wording.method(plan, data),
        "table": table,
        "findings": wording.findings(table, runs),
        "runs": runs,
        "sweep": swept,
    }
