import functools
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from seedbed import InputError, h2o
from seedbed.h2o.estimators import H2OGeneralizedLowRankEstimator as Glrm
from seedbed.h2o.estimators import H2OKMeansEstimator as Kmeans
from seedbed.h2o.grid import H2OGridSearch


def test_import_from_a_url(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "t.csv").write_text("a,b\n1,x\n-9,x\n3,y\n")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            frame = h2o.import_file(f"{url}/t.csv?raw=1", na_strings=["-9"])
            with pytest.raises(InputError, match="404"):
                h2o.import_file(f"{url}/absent.csv")
        finally:
            server.shutdown()
    assert frame.types == {"a": "real", "b": "enum"}
    assert frame["a"].as_data_frame()["a"].fillna(0).tolist() == [1, 0, 3]


def test_a_frames_types_stand_whatever_the_names():
    frame = h2o.H2OFrame({"id": range(40), "zip": np.arange(40) % 7, "c": np.arange(40) % 2})
    frame["c"] = frame["c"].asfactor()
    assert (frame.levels()[2], frame[3, "zip"], frame[1:].dim) == (["0", "1"], 3, [40, 2])
    assert Kmeans().train(training_frame=frame).centers() == [
        [pytest.approx(19.5), pytest.approx(2.875), "0"]
    ]
    assert len(Glrm(seed=1, max_iterations=3).train(training_frame=frame).archetypes()[0]) == 4


def test_points_and_scored_frames_are_matched_by_name(blobs):
    points = blobs[[80, 0, 40], ["kind", "v", "u"]]
    model = Kmeans(k=3, user_points=points, init="Random").train(training_frame=blobs)
    assert [center[2] for center in model.centers()] == ["c", "a", "b"]
    with pytest.warns(UserWarning, match="lacks 'kind'"):
        assert model.predict(blobs[["v", "u"]])[100, 0] == 0


def test_cross_validation_keeps_what_is_asked(blobs):
    blobs["fold"] = np.arange(120) % 4
    model = Kmeans(k=3, fold_column="fold", keep_cross_validation_predictions=True, seed=1)
    folds = model.train(training_frame=blobs).cross_validation_models()
    assert [sum(each.size()) for each in folds] == [90] * 4
    assert len(model.centers()[0]) == 3
    assert model.tot_withinss(xval=True) > model.tot_withinss()
    assert model.cross_validation_holdout_predictions().nrow == 120


@pytest.mark.parametrize("kind", [Kmeans, Glrm])
def test_saving_and_loading(kind, blobs, tmp_path):
    start = {"user_points": blobs[[0, 40], :]} if kind is Kmeans else {"transform": "standardize"}
    model = kind(k=2, seed=1, **start).train(training_frame=blobs, validation_frame=blobs[:50, :])
    loaded = h2o.load_model(h2o.save_model(model, tmp_path / "models"))
    assert str(loaded) == str(model)
    assert str(loaded.model_performance(valid=True)) == str(model.model_performance(valid=True))
    new = blobs[::3, :]
    assert loaded.predict(new).as_data_frame().equals(model.predict(new).as_data_frame())
    with pytest.raises(InputError, match="force=True"):
        h2o.save_model(model, tmp_path / "models")


@pytest.mark.parametrize("init", ["Furthest", "plus_plus", "SVD", "Random", "User"])
def test_glrm_results_agree_with_each_other(init, blobs):
    start = {"user_y": h2o.H2OFrame([[1, 0], [1, 1]])} if init == "User" else {}
    model = Glrm(k=2, init=init, transform="demean", impute_original=True, seed=1, **start)
    model.train(x=["u", "v"], training_frame=blobs)
    x = h2o.get_frame(model._model_json["output"]["representation_name"]).as_data_frame()
    rows, rebuilt = blobs[:2].as_data_frame().to_numpy(), model.predict(blobs)
    assert rebuilt.columns == ["reconstr_u", "reconstr_v"]
    np.testing.assert_allclose(rebuilt.as_data_frame(), rows, atol=1e-3)
    np.testing.assert_allclose(x @ np.array(model.archetypes()), rows - rows.mean(0), atol=1e-3)


def test_glrm_losses_stay_with_their_columns(blobs):
    model = Glrm(ignored_columns=["u"], loss_by_col=["Huber"], loss_by_col_idx=[1], seed=1)
    assert model.train(training_frame=blobs).native.losses_ == {"v": "huber", "kind": "categorical"}


def test_grids_grow_record_failures_and_rank_fairly(blobs):
    with pytest.warns(UserWarning, match="more clusters than rows"):
        first = H2OGridSearch(Kmeans, {"k": [2, 999, 3]}, "g").train(training_frame=blobs, seed=1)
    assert first.failed_params == [{"k": 999}]
    grid = H2OGridSearch(Kmeans, {"k": [3, 4]}, "g").train(training_frame=blobs, seed=1)
    assert (len(h2o.get_grid("g")), grid[0]) == (3, first[0])
    assert grid.get_hyperparams_dict(0, display=False) == {"k": 3}
    assert [model.k for model in grid.get_grid("tot_withinss")] == [4, 3, 2]
    with pytest.raises(InputError, match="another grid_id"):
        grid.train(training_frame=blobs[:60, :])


def test_random_grid_gives_models_successive_seeds(blobs):
    criteria = {"strategy": "RandomDiscrete", "max_models": 3, "seed": 7}
    lists = {"k": range(2, 9), "standardize": [True, False]}
    grid = H2OGridSearch(Kmeans, lists, search_criteria=criteria, parallelism=0)
    assert sorted(model.seed for model in grid.train(training_frame=blobs)) == [7, 8, 9]
    assert "decreasing calinski_harabasz" in str(grid)


def test_glrm_grid_sorts_by_objective(blobs):
    grid = H2OGridSearch(Glrm(transform="standardize", seed=1), {"k": [1, 2]})
    grid.train(x=[0, 1], training_frame=blobs)
    assert [model.k for model in grid.get_grid("objective")] == [2, 1]
    assert "holdout_error" in grid.sorted_metric_table()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Kmeans(categorical_encoding="Eigen"), "categorical_encoding"),
        (lambda: Kmeans(nfolds=3, fold_assignment="Stratified"), "fold_assignment"),
        (lambda: Kmeans(init="User"), "needs user_points"),
        (lambda: Kmeans(max_iterations=0), "max_iterations"),
        (lambda: Kmeans(k=2, cluster_size_constraints=[100, 100]), "needs 200 rows"),
        (lambda: Glrm(min_step_size=1e-6), "min_step_size"),
        (lambda: h2o.init(max_mem_size="1G"), "max_mem_size"),
        (lambda: H2OGridSearch(Kmeans(k=2), {"k": [3]}), "also in hyper_params"),
        (lambda: H2OGridSearch(Kmeans, {"k": [3]}, None, {"max_models": 1}), "max_models"),
    ],
)
def test_nothing_is_ignored(make, message, blobs):
    with pytest.raises(InputError, match=message):
        make().train(training_frame=blobs)
