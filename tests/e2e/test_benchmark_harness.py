"""The arithmetic and the bookkeeping of benchmarks/run.sh, which itself is too long for tests."""

import importlib
import math
from pathlib import Path

import pytest


@pytest.fixture
def versus(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2] / "benchmarks")
    return lambda module: importlib.import_module(f"versus.{module}")


def test_tokens_that_a_list_lacks_share_one_bucket(versus):
    base = {0: math.log(0.5), 1: math.log(0.3), 2: math.log(0.1)}
    other = {0: math.log(0.4), 1: math.log(0.2), 7: math.log(0.3)}
    expected = 0.5 * math.log(0.5 / 0.4) + 0.3 * math.log(0.3 / 0.2) + 0.2 * math.log(0.2 / 0.4)
    assert versus("divergence").divergence(base, other) == pytest.approx(expected)
    assert versus("divergence").divergence(base, base) == 0


def test_a_later_run_takes_only_what_is_missing_or_to_be_redone(versus, tmp_path):
    taken = []

    def measure(redo, *all_inputs):
        store = versus("store").Store(tmp_path / "results.json", redo)
        for inputs in all_inputs:
            store.measure("outrider", "label", inputs, lambda i=inputs: taken.append(i) or {})

    measure([], "a")
    measure(["llama.cpp"], "a", "b")
    measure(["outrider"], "a", "a")
    assert taken == ["a", "b", "a"]
