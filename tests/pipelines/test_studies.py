"""Studies: fair, resumable, and the same on any executor."""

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
from pipelines.studies import executors, report, statistics
from pipelines.studies.catalog import STUDIES
from pipelines.studies.trials import run_trial, trial_of
from tests.helpers import bits

PLAIN = fn.chain(flat=fn.flatten(), fc1=fn.affine(16), act=fn.relu(), fc2=fn.affine(10))
STUDY = Study(
    "<trial>",
    [
        Arm("plain", PLAIN, rates=[1e-6, 0.1, 1e30]),
        Arm("same", PLAIN, rates=[0.1]),
        Arm("slow", PLAIN, rates=[0.0]),
        Arm("wild", PLAIN, rates=[1e30]),
    ],
    [Condition("some", 200, 4)],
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
    plain, same, slow, wild = results["table"]
    assert (plain["rate"], wild["diverged"]) == (0.1, 3)
    assert same["validation_error"]["difference"] == {"mean": 0, "low": 0, "high": 0, "within_noise": True}
    assert slow["validation_error"]["difference"]["mean"] > 0.3
    assert "wild diverged with 3 of 3 seeds" in " ".join(results["findings"])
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
    monkeypatch.setattr(report, "_curves", lambda runs: Figure((1, 1)))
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
def test_arms_start_from_the_same_weights(name, mnist):
    study = STUDIES[name]
    models = [arm.model(mnist.shape, 10) for arm in study.arms]
    first, *others = (bits(fn.initial_state(model, fn.optim.sgd(0.1), mnist.shape, seed=1).params) for model in models)
    assert others == [first] * len(others)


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
