"""The benchmark's own logic, at toy size and with a peer of our making."""

import importlib
from pathlib import Path

import pytest
import torch

import seedbed


@pytest.fixture
def suite(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    suite = importlib.import_module("benchmarks.suites.gpu")
    for name, value in {"DEVICE": "cpu", "_PROBE_SIDE": 32, "CASES": [((300, 4), 5)]}.items():
        monkeypatch.setattr(suite, name, value)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "no card")
    return suite


def test_wrong_labels_are_counted(suite, monkeypatch, capsys):
    def three_wrong(rows, start, iterations):
        labels = torch.tensor(seedbed.KMeans.from_centers(start.numpy()).predict(rows.numpy()))
        labels[:3] = (labels[:3] + 1) % len(start)
        return labels, start

    monkeypatch.setattr(suite, "flashlib", three_wrong)
    monkeypatch.setattr(suite, "flash_kmeans", three_wrong)
    single, half, seeding = (each.prepare() for each in suite.comparisons())
    for contest in (single, half):
        assert [contest.judge(contest.entrants[name]()) for name in ("seedbed", "flashlib")] == [
            0,
            3,
        ]
    assert seeding.entrants["seedbed"]().shape == (5, 4) and "floors" in capsys.readouterr().out


def test_a_peer_that_fails_is_left_out(suite, monkeypatch, capsys):
    monkeypatch.setattr(suite, "flashlib", lambda *_: 1 / 0)
    monkeypatch.setattr(suite, "flash_kmeans", lambda rows, start, iterations: (None, start))
    assert [*suite.comparisons()[0].prepare().entrants] == ["flash-kmeans", "seedbed"]
    assert "flashlib is left out: ZeroDivisionError" in capsys.readouterr().out
