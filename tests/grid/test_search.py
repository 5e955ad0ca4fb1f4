import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import calinski_harabasz_score
from sklearn.preprocessing import scale

import seedbed
from seedbed import GLRM, GridSearch, InputError, KMeans
from seedbed.cli.main import main
from seedbed.estimators.grid_trials import Grid
from seedbed.tables.encoding import Encoding

GROUP = np.arange(150) // 50
X = np.random.default_rng(0).normal(size=(150, 2)) + np.array([[0, 0], [20, 0], [0, 20]])[GROUP]
TABLE = pd.DataFrame({"u": X[:, 0], "v": X[:, 1], "kind": np.array(list("abc"))[GROUP]})


@pytest.fixture(autouse=True)
def _side_by_side_on_small_rows(monkeypatch):
    monkeypatch.setattr("seedbed.estimators.grid_trials._LEAST_CELLS_SIDE_BY_SIDE", 0)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.integers(0, 99))
def test_either_walk_gives_each_combination_once(lengths, seed):
    grid = Grid({f"p{place}": range(length) for place, length in enumerate(lengths)})
    every = list(itertools.product(*map(range, lengths)))
    assert [tuple(each.values()) for each in grid.walk(None, False)] == every
    shuffled = grid.walk(np.random.default_rng(seed), False)
    assert sorted(tuple(each.values()) for each in shuffled) == every


@pytest.mark.parametrize("rows", [X, X[:, :1] + 2 * X[:, 1:], TABLE], ids=["2-D", "1-D", "table"])
@pytest.mark.parametrize(("validation", "folds"), [(None, None), (0.3, None), (None, 3)])
def test_k_is_not_ranked_by_the_sum_of_squares(rows, validation, folds):
    search = GridSearch(KMeans(), {"n_clusters": range(1, 7)}, folds=folds, random_state=0)
    search.fit(rows, validation)
    assert search.best_params_ == {"n_clusters": 3} == {"n_clusters": search.results_["k"][0]}
    assert len(search.best_estimator_.labels_) == (105 if validation else 150)


def test_scores_are_those_of_separate_fits_on_any_threads():
    grid = {"n_clusters": [4, 7], "init": ["random", "furthest"]}
    one, two = (GridSearch(KMeans(random_state=1), grid, n_jobs=n).fit(X).results_ for n in (1, 2))
    assert one.drop(columns="seconds").equals(two.drop(columns="seconds"))
    for row in one.itertuples():
        alone = KMeans(row.n_clusters, init=row.init, random_state=1).fit(X)
        assert row.tot_withinss == alone.inertia_
        assert row.calinski_harabasz == pytest.approx(calinski_harabasz_score(X, alone.labels_))


def test_folds_add_up_the_held_out_sums():
    folds, model = np.arange(150) % 3, KMeans(4, random_state=0)
    search = GridSearch(model, {"init": ["furthest"]}, folds=folds).fit(X)
    model.set_params(init="furthest")
    expected = -sum(model.fit(X[folds != each]).score(X[folds == each]) for each in range(3))
    assert (search.sort_by_, search.best_score_) == ("tot_withinss", pytest.approx(expected))


def test_scalings_are_measured_in_one_space():
    rows, grid = X * [1e-3, 1e-6], {"standardize": [False, True]}
    search = GridSearch(KMeans(3, random_state=0), grid).fit(rows)
    assert search.best_params_ == {"standardize": True}
    for row in search.results_.itertuples():
        labels = KMeans(3, standardize=row.standardize, random_state=0).fit(rows).labels_
        assert row.calinski_harabasz == pytest.approx(calinski_harabasz_score(scale(rows), labels))
    with pytest.warns(UserWarning, match="different units"):
        search.set_params(sort_by="tot_withinss").fit(rows)


def test_failures_are_recorded_and_do_not_count():
    search = GridSearch(KMeans(), {"n_clusters": [0, 999, 2, 3, 4]}, max_models=2).fit(X)
    assert search.results_["n_clusters"].tolist() == [3, 2, 0, 999]
    assert "more clusters than rows" in search.results_["error"][3]
    assert "2 models fitted, 2 failed, 1 not tried" in str(search.summary())


def test_limits_on_a_huge_grid():
    grid = {"n_clusters": range(2, 9), "random_state": range(10**12)}
    search = GridSearch(KMeans(), grid, strategy="random", max_models=3, random_state=0)
    assert search.fit(X).results_["random_state"].min() > 1000
    assert len(search.results_) == 3
    search.set_params(max_models=None, max_seconds=1e-9).fit(X)
    assert search.results_["cut_short"].tolist() == [True]
    assert search.best_estimator_.callback is None
    with pytest.raises(InputError, match="without a limit"):
        search.set_params(max_seconds=None).fit(X)


@pytest.mark.parametrize(("model", "name"), [(KMeans(), "n_clusters"), (GLRM(), "n_components")])
def test_a_table_is_encoded_once(model, name, monkeypatch):
    calls, gather = [], Encoding._gather
    monkeypatch.setattr(Encoding, "_gather", lambda *given: calls.append(1) or gather(*given))
    rows = TABLE if name == "n_clusters" else TABLE[["u", "v"]]
    search = GridSearch(model, {name: [1, 2], "max_iter": [5, 9]}).fit(rows, rows[::2])
    assert search.results_["error"].isna().all()
    assert len(calls) == 2
    assert search.transform(rows).shape[0] == 150


def test_glrm_rank_is_chosen_on_hidden_cells():
    random = np.random.default_rng(0)
    rows = random.normal(size=(200, 2)) @ random.normal(size=(2, 12))
    rows += 0.3 * random.normal(size=rows.shape)
    search = GridSearch(GLRM(random_state=0), {"n_components": [1, 2, 7]}).fit(rows)
    assert (search.sort_by_, search.best_params_) == ("holdout_error", {"n_components": 2})
    assert GridSearch(GLRM(), {"init": ["svd", "random"]}).fit(rows).sort_by_ == "objective"


@pytest.mark.parametrize(
    ("name", "grid", "best"),
    [
        ("CanopyMixture", {"n_components": [1, 3, 6]}, 3),
        ("CanopyAgglomerative", {"n_clusters": [2, 3, 6]}, 3),
        ("CanopyDBSCAN", {"eps": [0.3, 3.0, 50.0]}, 3.0),
        ("CanopyKMeans", {"n_clusters": [2, 3, 6]}, 3),
        ("Canopy", {"tight": [2.0, 9.0, 50.0]}, 9.0),
    ],
)
def test_other_estimators(name, grid, best):
    search = GridSearch(getattr(seedbed, name)(), grid, random_state=0).fit(X)
    assert search.results_["error"].isna().all()
    assert list(search.best_params_.values()) == [best]


def test_sorting_by_a_function_or_a_costly_score():
    search = GridSearch(KMeans(), {"n_clusters": [2, 3, 5]}, sort_by=lambda m, _: m.n_clusters_)
    assert search.fit(X).results_["score"].tolist() == [5, 3, 2]
    assert search.set_params(sort_by="silhouette").fit(X).best_params_ == {"n_clusters": 3}


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"k": [2]}, {}, "no parameter 'k'"),
        ({"init": "random"}, {}, "list of values"),
        ({"n_clusters": [0]}, {}, "every combination failed"),
        ({"n_clusters": [2]}, {"sort_by": "auc"}, "sort_by must be"),
        ({"n_clusters": [2]}, {"folds": 1}, "number of folds"),
        ({"n_clusters": [2]}, {"max_seconds": 0}, "above 0"),
    ],
)
def test_mistakes(grid, options, message):
    with pytest.raises(InputError, match=message):
        GridSearch(KMeans(), grid, **options).fit(X)


def test_the_plot_and_page_show_the_results():
    search = GridSearch(KMeans(), {"n_clusters": [2, 3, 4], "init": ["random", "<b>"]}).fit(X)
    (curve,) = search.plot().axes[0].lines
    fitted = search.results_.dropna(subset="k").sort_values("n_clusters")
    assert curve.get_ydata().tolist() == fitted["calinski_harabasz"].tolist()
    assert "init=&lt;b&gt;" in search.report().html


def test_the_command(tmp_path, capsys):
    file, out, best, plot = (tmp_path / name for name in ("t.csv", "o.csv", "m.npz", "p.png"))
    TABLE.to_csv(file, index=False)
    outputs = ["--results", str(out), "--model", str(best), "--plot", str(plot)]
    assert main(["grid", str(file), "-k", "2..5", "--validation", str(file), *outputs]) == 0
    assert "Scored on the validation rows" in capsys.readouterr().out
    assert pd.read_csv(out)["n_clusters"][0] == seedbed.load(best).n_clusters_ == 3
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert main(["grid", str(file), "-k", "3", "--json"]) == 0
    assert capsys.readouterr().out.count('"error": null') == 6
    for mistake in (["-k", "5..2"], ["--set", "colour=1"], ["--results", str(file)]):
        assert main(["grid", str(file), *mistake]) == 2
        assert capsys.readouterr().err.count("\n") == 1


def test_an_order_without_scores_is_not_passed_off_as_a_ranking():
    with pytest.warns(UserWarning, match="undefined for every model"):
        GridSearch(seedbed.CanopyDBSCAN(), {"eps": [90.0, 99.0]}).fit(X)
