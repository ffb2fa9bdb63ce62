"""The benchmark runs and adds up. No test here asserts a time."""

import json

import pytest

from pipelines.benchmarks.projection import WAKE, Span, simulate


@pytest.mark.slow
@pytest.mark.parametrize("case", ["lenet5", "infer_one", "bare_small", "one_shard", "import", "first_step"])
def test_bench(command, case):
    status, out, errors = command("bench", case, "--rounds", 2, "--json")
    assert status == 0, errors
    (result,) = json.loads(out)["cases"]
    ours = result["contenders"].pop("fnnet")
    assert ours["low_ms"] <= ours["median_ms"] <= ours["high_ms"]
    assert result["ratios"] == {peer: f["median_ms"] / ours["median_ms"] for peer, f in result["contenders"].items()}


def test_layers(command):
    rows = json.loads(command("bench", "--layers", "--model", "lenet5", "--json")[1])
    assert [row["layer"] for row in rows if row["gflops"]] == ["conv1", "conv2", "fc1", "fc2", "fc3"]
    assert (rows[0]["algorithm"], rows[0]["images"]) == ("direct", 64)


def test_simulated_threads_overlap_only_without_the_lock():
    assert simulate([Span(1), [[Span(0, 5)], [Span(0, 7)]], Span(1)]) == pytest.approx(9 + WAKE)
    assert simulate([[[Span(5)], [Span(7)]]]) == pytest.approx(12 + WAKE)
    assert simulate([[[Span(1, 5)], [Span(1), [[Span(0, 5)], [Span(0, 6)]]]]]) == pytest.approx(8 + 2 * WAKE)


@pytest.mark.slow
def test_projection(command):
    [row] = json.loads(command("bench", "lenet5", "--project", "--rounds", 1, "--json")[1])
    assert (row["case"], list(row["projected"])) == ("lenet5", ["2", "4", "8", "16"])
    assert "only training steps" in command("bench", "infer", "--project")[2]


def test_an_unknown_case(command):
    assert "there is no case nothing" in command("bench", "nothing")[2]
