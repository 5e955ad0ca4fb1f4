"""Against the answers of H2O 3.46.0.12."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from seedbed import h2o
from seedbed.h2o.estimators import H2OGeneralizedLowRankEstimator, H2OKMeansEstimator

#: The cases that end elsewhere, each with its entry in the list of differences in docs/h2o.md.
DIFFERENT = {
    "penguins_estimate_k_std": "Splitting a cluster with levels",
    "iris_one_empty_cluster": "Empty clusters",
    "iris_two_empty_clusters": "Empty clusters",
}
#: These end in the same place by another path.
OTHER_PATH = {
    "iris_species_estimate_k_std": "Splitting a cluster with levels",
    "iris_species_estimate_k_raw": "Splitting a cluster with levels",
}


def trained(case, dataset):
    frame, settings, valid = dataset(case["dataset"]), dict(case["params"]), None
    if "user_points" in case:
        settings["user_points"] = h2o.H2OFrame(case["user_points"])
    if rows := case.get("validation_rows"):
        frame, valid = frame[np.setdiff1d(range(frame.nrow), rows), :], frame[rows, :]
    return H2OKMeansEstimator(**settings).train(training_frame=frame, validation_frame=valid), frame


def assert_same_rows(ours, theirs):
    ours, theirs = pd.DataFrame(ours), pd.DataFrame(theirs)
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("number", range(27))
def test_kmeans_case(reference, dataset, number):
    assert len(reference["kmeans"]) == 27
    case = reference["kmeans"][number]
    model, frame = trained(case, dataset)
    if case["name"] in DIFFERENT:
        assert min(model.size()) > 0
        assert len(model.size()) == case["k_found"]
        assert model.totss() == pytest.approx(case["train"]["totss"], rel=1e-5)
        # Another local optimum: starting there changes nothing.
        again = H2OKMeansEstimator(k=case["k_found"], user_points=h2o.H2OFrame(model.centers()))
        assert again.train(training_frame=frame).size() == model.size()
        assert again.tot_withinss() == pytest.approx(model.tot_withinss())
        return
    assert_same_rows(model.centers(), case["centers"])
    if case.get("centers_std"):
        assert_same_rows(model.centers_std(), case["centers_std"])
    for part in {"train", "valid"} & case.keys():
        assert model.size(**{part: True}) == case[part]["size"]
        for name in ("withinss", "tot_withinss", "totss", "betweenss"):
            ours = getattr(model, name)(**{part: True})
            assert ours == pytest.approx(case[part][name], rel=1e-5, abs=1e-4), (part, name)
    if "cluster_size_constraints" not in case["params"]:
        assert model.predict(frame).as_data_frame()["predict"].tolist() == case["train_labels"]
    if case["name"] not in OTHER_PATH:
        history = model.scoring_history()[1:]
        assert model.num_iterations() == case["iterations"]
        if "history_k" in case:
            assert history["number_of_clusters"].tolist() == case["history_k"]
        if "history_k" not in case or "enum" not in frame.types.values():
            moved = history["number_of_reassigned_observations"].tolist()
            assert moved == case["history_reassigned"]
            # The first pass of estimate_k starts from any row.
            ours = history["within_cluster_sum_of_squares"].tolist()
            first = "history_k" in case
            assert ours[first:] == pytest.approx(case["history_withinss"][first:], rel=1e-5)


def test_each_named_difference_is_listed():
    page = (Path(__file__).parents[2] / "docs" / "h2o.md").read_text(encoding="utf-8")
    for difference in (DIFFERENT | OTHER_PATH).values():
        assert f"| {difference} |" in page


def test_cross_validation(reference, dataset):
    case, frame = reference["cross_validation"], dataset("iris")
    model = H2OKMeansEstimator(**case["params"], user_points=frame[case["user_point_rows"], :])
    model.train(training_frame=frame)
    assert model.tot_withinss(xval=True) == pytest.approx(case["xval_tot_withinss"], rel=1e-5)
    assert model.totss(xval=True) == pytest.approx(case["xval_totss"], rel=1e-5)


def test_split_sizes(reference):
    for case in reference["split_frame"]:
        frame = h2o.H2OFrame(np.arange(case["rows"]))
        parts = frame.split_frame(case["ratios"], seed=case["seed"])
        assert [part.nrow for part in parts] == case["sizes"]


@pytest.mark.parametrize("number", range(10))
def test_glrm_reaches_h2os_objective(reference, dataset, number):
    case, objectives = reference["glrm"][number], []
    for run in case["runs"]:
        model = H2OGeneralizedLowRankEstimator(**case["params"], seed=run["seed"])
        objectives.append(model.train(training_frame=dataset(case["dataset"])).objective())
        found = model.model_performance()
        assert (found["numcnt"], found["catcnt"]) == (run["numcnt"], run["catcnt"])
    assert min(objectives) <= case["best_objective"] * (1 + 1e-5)
    output = model._model_json["output"]
    assert len(output["archetypes"].col_header) == 1 + len(case["archetype_columns"])
    if case["dataset"] == "penguins":
        names = [name.replace(".", "").lower() for name in output["archetypes"].col_header[1:]]
        assert names == case["archetype_columns"]
    if "singular_vals" in case:
        assert output["singular_vals"] == pytest.approx(case["singular_vals"], rel=1e-5)
        for ours, theirs in zip(model.varimp(), case["importance"], strict=True):
            assert list(ours[1:]) == pytest.approx(theirs[1:], rel=1e-5)


def test_the_example_workflow(data_file, monkeypatch, capsys):
    path = data_file("seeds_dataset.txt")
    monkeypatch.setattr(sys, "argv", ["example", str(path)])
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "h2o_wheat_seeds.py"))
    assert (names["seeds"].dim, names["train"].nrow, names["valid"].nrow) == ([210, 8], 168, 42)
    train, valid = (names[part].as_data_frame().to_numpy()[:, :7] for part in ("train", "valid"))
    offsets = (valid[:, None] - np.array(names["model"].centers())) / train.std(axis=0, ddof=1)
    lines = capsys.readouterr().out.splitlines()
    assert float(lines[0]) == pytest.approx((offsets**2).sum(axis=2).min(axis=1).sum())
    assert "ordered by increasing tot_withinss" in lines[1]
    assert {line.split()[0] for line in lines[3:]} == {"PlusPlus", "Furthest", "Random"}
    scores = [model.tot_withinss(valid=True) for model in names["sorted_grid"].models]
    assert scores == sorted(scores)
    assert [float(line.split()[-1]) for line in lines[3:]] == pytest.approx(scores)
