"""Studies: fair, resumable, and the same on any executor."""

import math
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from matplotlib.figure import Figure

import fnnet as fn
import pipelines
from pipelines import Arm, Condition, Study
from pipelines.studies import executors, figures, statistics, sweep
from pipelines.studies.catalog import STUDIES
from pipelines.studies.layers import layer_sizes
from pipelines.studies.trials import run_trial, trial_of
from tests.helpers import bits

PLAIN = fn.chain(flat=fn.flatten(), fc1=fn.affine(16), act=fn.relu(), fc2=fn.affine(10))
STUDY = Study(
    "<trial>",
    [
        Arm("plain", PLAIN, rates=[1e-6, 0.1, 1e30]),
        Arm("same", PLAIN, rates=[0.1]),
        Arm("slow", PLAIN, rates=[0.0]),
        Arm("timid", PLAIN, rates=[0.01, 0.03], control="slow"),
        Arm("wild", PLAIN, rates=[1e30]),
    ],
    [Condition("some", 200, 4, target=0.5)],
    batch_size=50,
)


class Counting(ThreadPoolExecutor):
    submitted = 0

    def submit(self, *arguments):
        self.submitted += 1
        return super().submit(*arguments)


def test_a_study_from_sweep_to_report(small, tmp_path, capsys):
    with Counting(1) as executor:
        results = pipelines.study(STUDY, out=tmp_path, data=small, executor=executor)
    assert "runs to do" in capsys.readouterr().err.splitlines()[0]
    plain, same, slow, timid, wild = results["table"]
    assert (plain["rate"], wild["diverged"]) == (0.1, 3)
    assert same["validation_error"]["difference"] == {"mean": 0, "low": 0, "high": 0, "within_noise": True}
    assert slow["validation_error"]["difference"]["mean"] > 0.3
    assert "wild diverged with 3 of 3 seeds" in " ".join(results["findings"])
    assert min(timid["rates"]) < timid["rate"] < max(timid["rates"]) > 0.03
    lead = timid["validation_error"]["mean"] - slow["validation_error"]["mean"]
    assert timid["validation_error"]["from_control"]["mean"] == pytest.approx(lead)
    assert (plain["steps"]["reached"], slow["steps"]["reached"]) == (3, 0)
    assert "slow stayed near chance with 3 of 3 seeds. At the start, the signal is" in " ".join(results["findings"])
    assert not {run["seed"] for run in results["sweep"]} & {run["seed"] for run in results["runs"]}
    assert "&lt;trial&gt;" in (tmp_path / "report.html").read_text(encoding="utf-8")
    next(tmp_path.glob("trials/*.json")).unlink()
    with Counting(1) as executor:
        assert pipelines.study(STUDY, out=tmp_path, data=small, executor=executor) == results
    assert (executor.submitted, (tmp_path / "earlier").exists()) == (1, False)


class Scaling:
    def __init__(self, factor):
        self.factor = factor

    def forward(self, params, x):
        return x * self.factor, None

    def arm(self, name):
        own = fn.Op(self.forward, lambda _, dout: fn.Grads(dout), kind="scaling")
        return Arm(name, fn.chain(flat=fn.flatten(), own=own, fc=fn.affine(10)))


def tiny_study(*arms, **options):
    return Study("tiny", arms, [Condition(images=20, epochs=2)], **options)


def test_a_result_belongs_to_the_code_that_made_it(small, tmp_path, monkeypatch):
    for name in ("curves", "layers"):
        monkeypatch.setattr(figures, name, lambda results: Figure((1, 1)))
    first, second = Scaling(1.0), Scaling(2.0)

    def run(**options):
        with Counting(1) as executor:
            study = tiny_study(first.arm("a"), second.arm("b"), **options)
            results = pipelines.study(study, out=tmp_path, data=small, executor=executor, quiet=True)
        return executor.submitted, {run["weights"] for run in results["runs"]}

    (submitted, before), page = run(), (tmp_path / "report.html").read_bytes()
    assert (submitted, len(before)) == (6, 6)
    second.factor = 2.001
    submitted, after = run()
    assert (submitted, len(before & after), len(list(tmp_path.glob("trials/*")))) == (3, 3, 9)
    assert (tmp_path / "earlier" / "report-1" / "report.html").read_bytes() == page
    assert run(schedule=lambda rate, steps: lambda step: rate)[0] == 6


def test_a_worker_with_other_code_is_refused(small):
    scaling, data = Scaling(1.0), pipelines.load_data(small)
    trial = trial_of(STUDY, scaling.arm("a"), Condition(epochs=1), 0.1, data)
    scaling.factor = 2.0
    with pytest.raises(fn.InputError, match="behaves differently in a worker"):
        run_trial(trial, (data.train, data.validation))


def test_a_killed_worker_is_one_line_even_without_pgrep(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(fn.InputError, match="a worker was killed"), executors.pool(None, None, None, 1) as pool:
        pool.executor.submit(os._exit, 1).result()


@pytest.mark.slow
def test_a_cluster_without_workers_or_without_fnnet(small, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(executors, "SECONDS_FOR_A_WORKER", 0.1)
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        with pytest.raises(fn.InputError, match="no workers; start one"):
            pipelines.study(STUDY, out=tmp_path, data=small, scheduler=cluster.scheduler_address)
        monkeypatch.setitem(sys.modules, "fnnet", None)
        with pytest.raises(fn.InputError, match=r"install fnnet .* on the scheduler"):
            pipelines.study(STUDY, out=tmp_path, data=small, scheduler=cluster.scheduler_address)


@pytest.mark.parametrize("name", sorted(STUDIES.keys() - {"init"}))
def test_arms_start_from_the_same_weights(name, small):
    data = pipelines.load_data(small)
    models = [
        arm.model if isinstance(arm.model, fn.Op) else arm.model(data.shape, 10) for arm in STUDIES[name](data).arms
    ]
    first, *others = (model.init(fn.key(1), data.shape)[0] for model in models)
    for params in others:
        shared = params.keys() - ({"conv5"} if "conv3" not in params else set())  # it then has fewer inputs
        assert bits({layer: params[layer] for layer in sorted(shared)}) == bits(
            {layer: first[layer] for layer in sorted(shared)}
        )


def test_the_controls_of_lrn_scale_as_it_does_and_know_no_neighbours(small):
    data = pipelines.load_data(small)
    arms = {arm.name: arm for arm in STUDIES["lrn"](data).arms}

    def middle(name, channels):
        norm = arms[name].model(data.shape, 10).children["norm1"]
        return norm.forward({}, np.reshape(channels, (1, 5, 1, 1)))[0][0, 2].item()

    for name, level in (("paper's LRN", 0.01), ("strong LRN", 1.0)):
        even, crowded, control = [level] * 5, [50, 50, level, 50, 50], arms[name].control
        assert middle(control, even) == middle(control, crowded) == pytest.approx(middle(name, even))
        assert middle(name, crowded) < 0.9 * middle(name, even)


def swept(error_at, rates=(0.01, 0.02, 0.04)):
    """The runs of a whole sweep. An error of None is a run that diverged."""
    runs, given = [], len(rates)
    while rates:
        ends = {rate: {"validation_error": error_at(rate), "validation_loss": 1} for rate in rates}
        runs += [{"rate": r, "curve": [end], "diverged": end["validation_error"] is None} for r, end in ends.items()]
        rates = sweep.further_rates(runs, given, chance=0.9)
    return runs


@pytest.mark.parametrize(
    ("error_at", "best", "count", "is_at_edge"),
    [
        (lambda rate: abs(math.log(rate / 0.02)) / 10, 0.02, 3, False),
        (lambda rate: abs(math.log(rate / 0.16)) / 10, 0.16, 6, False),
        (lambda rate: abs(math.log(rate / 0.005)) / 10, 0.005, 5, False),
        (lambda rate: None if rate > 0.001 else 0.5 - rate, 0.000625, 6, False),
        (lambda rate: 0.1 if 0.5 < rate < 1 else 0.89 if rate == 0.02 else 0.9, 0.64, 8, False),
        (lambda rate: rate, pytest.approx(0.01 / 2**12, rel=0.1), 15, True),
        (lambda rate: None, pytest.approx(0.01 / 4**8, rel=0.01), 11, True),
    ],
    ids=["inside", "above", "below", "diverging", "at chance nearby", "ever lower", "hopeless"],
)
def test_a_sweep_widens_until_its_best_rate_is_inside(error_at, best, count, is_at_edge):
    runs = swept(error_at)
    assert (sweep.best_rate(runs), len(runs), sweep.is_at_edge(runs)) == (best, count, is_at_edge)


def test_a_sweep_from_zero_ends():
    assert len(swept(lambda rate: rate, (0.0, 0.1))) == 2


def test_steps_to_a_target_and_their_ratio():
    def runs(steps, last_errors):
        def curve(last):
            return [{"step": n * steps, "train_error": e, "validation_error": e} for n, e in ((1, 0.5), (2, last))]

        names = {"condition": "c", "arm": "a", "rate": 1, "diverged": None}
        return [names | {"seed": seed, "curve": curve(last)} for seed, last in enumerate(last_errors)]

    fast = runs(100, [0, 0, 0])
    slow, stuck = (statistics.row(runs(300, [0, 0, last]), fast, None, 0.25, 0.9)["steps"] for last in (0, 0.3))
    assert (slow["mean"], slow["ratio"]["mean"], slow["ratio"]["within_noise"]) == (450, pytest.approx(3), False)
    assert (stuck["reached"], stuck["ratio"]) == (2, None)


def test_layer_sizes_are_those_worked_by_hand():
    model, params = fn.chain(fc=fn.affine(1, bias=False), act=fn.relu()), {"fc": {"weight": np.array([[2.0]])}}
    batch = fn.Dataset(np.array([[1.0], [3.0]]), np.zeros((2, 1)))  # the outputs are 2 and 6, and the loss is 5 w²
    assert layer_sizes(model, fn.mean_squared_error(), params, batch) == {"fc": {"signal": 2, "gradient": 20}}


def test_intervals_match_the_t_table():
    np.testing.assert_allclose(
        [statistics.t_quantile(n) for n in (1, 2, 4, 30)], [12.706, 4.303, 2.776, 2.042], atol=1e-3
    )
    assert statistics.paired([1, 2, 3]) == pytest.approx(
        {"mean": 2, "low": -0.484, "high": 4.484, "within_noise": True}, abs=1e-3
    )


def test_a_dask_cluster_gives_the_bits_of_local_processes_though_a_worker_dies(small, tmp_path):
    distributed = pytest.importorskip("distributed")
    study = Study(
        "cluster", [Arm("a", fn.models.lenet5), Arm("b", fn.models.lenet5, fn.optim.nesterov)], [Condition(epochs=20)]
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(name, *arguments):
            (tmp_path / name).mkdir()
            command = [sys.executable, "-m", "dask", *arguments, *options]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path / name, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        start("scheduler", "scheduler", "--port", str(port))
        victim, _ = (start(name, "worker", address, "--nthreads", "1", "--no-nanny", "--name", name) for name in "ab")
        local = pipelines.study(study, out=tmp_path / "local", data=small, quiet=True)
        client = stack.enter_context(distributed.Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)

        def kill_in_mid_study():
            while victim.poll() is None and not list(tmp_path.glob("remote/trials/*.json")):
                time.sleep(0.01)
            victim.kill()

        threading.Thread(target=kill_in_mid_study, daemon=True).start()
        remote = pipelines.study(study, out=tmp_path / "remote", data=small, scheduler=address, quiet=True)
        assert len(client.nthreads()) == 1
    assert remote["runs"] == local["runs"]
    assert len({run["weights"] for run in remote["runs"]}) == 6
