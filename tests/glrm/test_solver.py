import json
import re
import tracemalloc

import glrm_reference as reference
import numpy as np
import pandas as pd
import pytest
from glrm_reference import cells_for
from scipy import optimize, sparse
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.decomposition import NMF

from seedbed import GLRM
from seedbed.glrm import Loss, Regularizer
from seedbed.kernels.glrm import lines
from seedbed.kernels.target import TILE


def unscaled(rank=2, loss="quadratic", on_x="quadratic", on_y="quadratic", gamma=0.3, **more):
    settings = {"scaling": None, "random_state": 0, "n_init": 1, "period": reference.PERIOD}
    terms = {"regularization_x": on_x, "regularization_y": on_y, "gamma_x": gamma, "gamma_y": gamma}
    return GLRM(rank, loss=loss, **terms | settings | more)


@pytest.mark.filterwarnings("ignore::RuntimeWarning:glrm_reference")  # at the gaps
@pytest.mark.parametrize("gaps", [0, 0.15])
@pytest.mark.parametrize("regularizer", reference.REGULARIZERS)
@pytest.mark.parametrize("loss", reference.LOSSES)
def test_the_objective_is_the_definition_and_never_rises(loss, regularizer, gaps):
    cells = cells_for(loss, gaps=gaps)
    for sides in ((regularizer, "quadratic"), ("quadratic", regularizer)):
        model = unscaled(3, loss, *sides, max_iter=30)
        x = model.fit_transform(cells)
        assert model.objective_ == pytest.approx(reference.objective(model, cells, x), rel=1e-9)
        assert (np.diff(model.history_) <= 0).all()
        if model.stop_reason_ != "closed form" and regularizer != "unit_one_sparse":
            assert model.history_[-1] < model.history_[0]


@pytest.mark.parametrize("constraint", reference.CONSTRAINTS)
@pytest.mark.parametrize("gaps", [0, 0.15])
def test_constraints_hold_without_a_gamma(constraint, gaps):
    cells = cells_for("quadratic", gaps=gaps)
    model = unscaled(3, "quadratic", constraint, constraint, 0.0).fit(cells)
    for vectors in (model.embedding_, model.components_.T, model.transform(cells + 1)):
        assert reference.CONSTRAINTS[constraint](vectors)


@pytest.mark.parametrize("shape", [(300, 12), (9, 40), (500, 1500)])
@pytest.mark.parametrize("gammas", [(0, 0), (0.5, 8.0)])
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_the_closed_form_is_the_thresholded_svd(shape, gammas, stored):
    random = np.random.default_rng(0)
    cells = random.standard_normal(shape) * (random.random(shape) < 0.2)
    values = np.linalg.svd(cells, compute_uv=False)
    kept = np.maximum(values[:4] - np.sqrt(np.prod(gammas)), 0)
    model = unscaled(4, gamma_x=gammas[0], gamma_y=gammas[1]).fit(stored(cells))
    assert model.stop_reason_ == "closed form"
    for found in (model.objective_, reference.objective(model, cells, model.embedding_)):
        assert found == pytest.approx(values @ values - kept @ kept, rel=1e-9)
    assert model.svd().singular_values == pytest.approx(kept, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("init", ["random", "furthest", "k-means++"])
def test_every_start_descends_to_the_closed_form(init):
    cells = cells_for("quadratic", gaps=0)
    model = unscaled(init=init).fit(cells)
    assert model.stop_reason_ == "converged"
    assert model.objective_ == pytest.approx(unscaled().fit(cells).objective_, rel=1e-8)


@pytest.mark.parametrize("rank", [9, 21, 57])
@pytest.mark.parametrize("on_x,gaps", [("quadratic", 0), ("l1", 0), ("l1", 0.1)])
def test_ranks_that_span_several_vectors(rank, on_x, gaps):
    cells = cells_for("quadratic", 200, 130, gaps)
    model = unscaled(rank, "quadratic", on_x, max_iter=3)
    x = model.fit_transform(cells)
    assert model.objective_ == pytest.approx(reference.objective(model, cells, x), rel=1e-9)
    assert model.transform(cells) == pytest.approx(x, abs=1e-3)


def test_product_helpers_of_different_widths_have_different_names():
    """Kernels cached by different runs would otherwise link to one another's."""
    strips = {TILE: lines._add_wide, 16: lines._add_double, 8: lines._add_narrow}
    assert len({strip.__qualname__ for strip in strips.values()}) == len(strips)


def test_columns_of_very_different_sizes_keep_their_digits():
    cells = cells_for("quadratic", gaps=0) + np.array([1e9, *[0] * 7])
    best = (np.linalg.svd(cells, compute_uv=False)[3:] ** 2).sum()
    assert unscaled(3, gamma=0).fit(cells).objective_ == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize("loss", sorted(reference.LOSSES.keys() - {"periodic"}))
@pytest.mark.parametrize("regularizer", ["quadratic", "l1", "l2", "non_negative", "simplex"])
def test_no_search_improves_on_a_transformed_row(loss, regularizer):
    model = unscaled(3, loss, regularizer, max_iter=20).fit(cells_for(loss))
    rows, y = cells_for(loss, height=4, seed=1), model.components_
    for row, x in zip(rows, model.transform(rows), strict=True):

        def cost(v, row=row):
            v = abs(v) if regularizer in reference.CONSTRAINTS else v
            v = v / v.sum() if regularizer == "simplex" else v
            on_v = reference.PENALTIES.get(regularizer, lambda _: 0)(v)
            return np.nansum(reference.LOSSES[loss](v @ y, row)) + 0.3 * on_v

        found = optimize.minimize(cost, x + 0.05, method="Nelder-Mead", tol=1e-8).fun
        assert cost(x) <= found + 1e-5 * (1 + found)


@pytest.mark.parametrize(
    "loss,on_x,seed",
    [
        *(("poisson", "l1", 270), ("poisson", "l2", 479), ("poisson", "simplex", 218)),
        *(("logistic", "one_sparse", 596), ("hinge", "one_sparse", 226)),
    ],
)
def test_transform_does_not_fall_short_of_a_badly_conditioned_fit(loss, on_x, seed):
    cells = cells_for(loss, 60, 14, 0.2, seed)
    model = unscaled(9, loss, on_x, "non_negative", max_iter=60).fit(cells)
    assert reference.objective(model, cells, model.transform(cells)) < model.objective_ * 1.002


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_few_long_rows_give_the_svd(dtype):
    cells = cells_for("quadratic", 40, 2000, 0).astype(dtype)
    centred = cells - cells.mean(axis=0, dtype=float)
    model = GLRM(40, scaling="demean").fit(cells)  # centring leaves only 39 directions
    values = np.linalg.svd(centred, compute_uv=False)
    assert model.svd().singular_values == pytest.approx(values, abs=1e-5)
    assert model.components_ @ model.components_.T == pytest.approx(np.eye(40), abs=1e-9)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_nearly_parallel_non_negative_components_are_solved_exactly(gaps):
    cells = 3000 + cells_for("quadratic", gaps=gaps)
    model = unscaled(
        3, "quadratic", "non_negative", None, init=np.nan_to_num(cells[:3], nan=3000), max_iter=1
    )
    y = model.fit(cells).components_
    for row, x in zip(cells, model.transform(cells), strict=True):
        seen = ~np.isnan(row)
        best = optimize.nnls(y.T[seen], row[seen])[1] ** 2
        assert np.nansum((x @ y - row) ** 2) == pytest.approx(best, rel=1e-6)


def test_wide_float32_rows_give_the_float64_answer():
    cells = cells_for("quadratic", 1500, 70, gaps=0)
    for rows in (cells, cells * 1e25, cells + np.eye(70)[0] * 1e5):
        single = rows.astype(np.float32)
        best = (np.linalg.svd(single.astype(float), compute_uv=False)[4:] ** 2).sum()
        assert unscaled(4, gamma=0).fit(single).objective_ == pytest.approx(best, rel=1e-5)


def test_absolute_loss_is_solved_as_a_linear_programme_would():
    cells = cells_for("absolute", width=12, gaps=0)
    model = unscaled(3, "absolute", None, None).fit(cells)
    y, slack = model.components_, np.eye(12)
    costs, bounds = np.r_[0, 0, 0, np.ones(24)], [(None, None)] * 3 + [(0, None)] * 24
    for row, x in zip(cells[:25] + 1, model.transform(cells[:25] + 1), strict=True):
        best = optimize.linprog(costs, A_eq=np.c_[y.T, slack, -slack], b_eq=row, bounds=bounds).fun
        assert abs(x @ y - row).sum() == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("loss", ["quadratic", "absolute"])
def test_a_unit_one_sparse_row_takes_its_best_archetype(loss):
    cells = cells_for(loss)
    model = unscaled(5, loss, "unit_one_sparse", None).fit(cells)
    costs = np.nansum(reference.LOSSES[loss](model.components_, cells[:, None]), axis=2)
    assert (model.transform(cells) * costs).sum(axis=1) == pytest.approx(costs.min(axis=1))


def test_unit_one_sparse_matches_k_means():
    cells = load_iris().data
    model = unscaled(3, "quadratic", "unit_one_sparse", None, n_init="auto").fit(cells)
    assert model.objective_ == pytest.approx(
        KMeans(3, n_init=10, random_state=0).fit(cells).inertia_
    )


@pytest.mark.filterwarnings("ignore:Maximum number of iterations")
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_non_negative_factors_are_as_good_as_nmf(stored):
    random = np.random.default_rng(0)
    cells = stored(random.poisson(random.gamma(0.4, 1, (400, 6)) @ random.gamma(0.4, 1, (6, 40))))
    model = unscaled(6, "quadratic", "non_negative", "non_negative").fit(cells)
    assert model.objective_ <= NMF(6, random_state=0).fit(cells).reconstruction_err_ ** 2 * (
        1 + 1e-7
    )


@pytest.mark.parametrize("scaling", [None, "auto"])
@pytest.mark.parametrize("outlier", [20, 1e4])
def test_absolute_loss_recovers_a_matrix_from_gaps_and_outliers(scaling, outlier):
    random = np.random.default_rng(1)
    truth = random.standard_normal((300, 4)) @ random.standard_normal((4, 60))
    cells = truth + (random.random(truth.shape) < 0.03) * random.normal(0, outlier, truth.shape)
    cells[gaps := random.random(truth.shape) < 0.4] = np.nan
    model = GLRM(4, loss="absolute", scaling=scaling, random_state=0).fit(cells)
    assert abs(model.inverse_transform(model.embedding_) - truth).max() < 1e-3
    assert abs(model.impute(cells) - truth)[gaps].max() < 1e-3


@pytest.mark.parametrize("loss", ["quadratic", "huber", "poisson", "logistic"])
@pytest.mark.parametrize("meaning", ["zeros", "gaps"])
def test_sparse_input_gives_what_its_dense_twin_does(loss, meaning):
    cells = cells_for(loss, height=150, gaps=0.5)
    rows, places = np.nonzero(~np.isnan(cells))
    stored = sparse.coo_array((cells[rows, places], (rows, places)), cells.shape)
    dense = cells if meaning == "gaps" else np.nan_to_num(cells)
    start = np.random.default_rng(0).random((2, 8))
    model = unscaled(
        2, loss, "l1", init=start, sparse_as=meaning, scaling="standardize", max_iter=9
    )
    x = model.fit_transform(stored)
    found = model.objective_, model.evaluate(stored).error, model.impute(stored)
    assert x == pytest.approx(model.fit_transform(dense), abs=1e-5)
    assert found[:2] == pytest.approx((model.objective_, model.evaluate(dense).error), rel=1e-5)
    assert sparse.csr_array(found[2]).toarray() == pytest.approx(model.impute(dense), abs=1e-4)


@pytest.mark.parametrize(
    "loss,on_x,gaps",
    [("quadratic", "quadratic", 0), ("quadratic", "l1", 0), ("absolute", "l2", 0.1)],
)
def test_any_number_of_threads_gives_the_same_bits(loss, on_x, gaps):
    cells = cells_for(loss, 9000, 40, gaps)
    one, *others = (unscaled(3, loss, on_x, max_iter=4, n_jobs=n).fit(cells) for n in (1, 2, 5))
    for other in others:
        assert np.array_equal(other.components_, one.components_)
        assert np.array_equal(other.embedding_, one.embedding_)
        assert np.array_equal(other.history_, one.history_)


@pytest.mark.parametrize("meaning", ["zeros", "gaps"])
def test_the_product_is_never_held(meaning):
    cells = sparse.random_array((20_000, 5_000), density=1e-3, rng=0, format="csr")
    model = unscaled(3, "quadratic", "non_negative", max_iter=2, sparse_as=meaning)
    model.fit(cells[:50])
    tracemalloc.start()
    model.fit(cells)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # the product has 800 MB


def log_cosh(u, a, rounding, parameter):
    slope = np.tanh(u - a)
    return np.log(np.cosh(u - a)), slope, 1 - slope**2, 1.0


def into_box(v, t):
    for i in range(len(v)):
        v[i] = min(max(v[i], -0.5), 0.5)


def test_a_user_can_add_a_loss_and_a_regulariser():
    cells, box = cells_for("quadratic"), Regularizer("box", lambda v: 0.0, into_box)
    model = unscaled(2, Loss("log-cosh", log_cosh), box, "quadratic", 0.3)
    x, y = model.fit_transform(cells), model.components_
    misses = np.nan_to_num(x @ y - cells)
    assert abs(x).max() == 0.5
    assert model.objective_ == pytest.approx(np.log(np.cosh(misses)).sum() + 0.3 * (y**2).sum())
    assert abs(x.T @ np.tanh(misses) + 0.6 * y).max() < 1e-3


@pytest.mark.parametrize("number", range(10))
def test_h2o_objectives_are_matched_or_beaten(data_file, number):
    case = json.loads(data_file("h2o_reference.json").read_text())["glrm"][number]
    table = {
        "usarrests": lambda: pd.read_csv(data_file("USArrests.csv"), index_col=0),
        "seeds": lambda: np.loadtxt(data_file("seeds_dataset.txt"))[:, :7],
        "iris": lambda: load_iris().data,
        "penguins": lambda: pd.read_csv(data_file("penguins.csv")),
    }[case["dataset"]]()
    given = {
        key: re.sub(r"(?<=[a-z])(?=[A-Z])", "_", value).lower() if isinstance(value, str) else value
        for key, value in case["params"].items()
        if key != "recover_svd"
    }
    model = GLRM(given.pop("k"), scaling=given.pop("transform", None), random_state=0, **given)
    assert model.fit(table).objective_ <= case["best_objective"] * (1 + 1e-10)
