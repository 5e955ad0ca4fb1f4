import numpy as np
import pytest
from reference import PAIRS
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from seedbed import InputError, KMeans, initial_centers


def read_only(folder):
    rows = PAIRS.copy()
    rows.flags.writeable = False
    return rows


def mapped(folder):
    np.save(folder / "rows.npy", PAIRS)
    return np.load(folder / "rows.npy", mmap_mode="r")


def wide_indices(folder):
    rows = sparse.csr_array(PAIRS)
    rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    return rows


FORMS = {
    "fortran": lambda _: np.asfortranarray(PAIRS),
    "strided": lambda _: np.repeat(np.repeat(PAIRS, 2, axis=0), 2, axis=1)[::2, ::2],
    "read-only": read_only,
    "mapped": mapped,
    "lists": lambda _: PAIRS.tolist(),
    "int64 indices": wide_indices,
    "repeated entries": lambda _: sparse.csr_array(
        ([2.0, 4, 6, 2, 10], [1, 0, 0, 1, 0], [0, 0, 1, 3, 5])
    ),
    **{
        name: lambda _, name=name: PAIRS.astype(name)
        for name in ("i8", "u1", "f2", ">f4", "g", "O")
    },
    **{
        name: lambda _, name=name: sparse.coo_matrix(PAIRS).asformat(name)
        for name in ("csc", "coo", "lil", "dok", "dia", "bsr")
    },
}


def contents(rows):
    if getattr(rows, "format", "") == "csr":
        return rows.data.tolist(), rows.indices.tolist()
    return np.array(rows.toarray() if sparse.issparse(rows) else rows).tolist()


@pytest.mark.parametrize("form", FORMS)
def test_every_layout_gives_the_same_fit_and_is_left_unchanged(form, tmp_path):
    rows = FORMS[form](tmp_path)
    before, model = contents(rows), KMeans(2, random_state=0).fit(rows)
    assert (model.inertia_, model.predict(rows).tolist()) == (4, [0, 0, 1, 1])
    KMeans(2, standardize=True, metric="cosine").fit(rows)
    assert contents(rows) == before


def test_fit_in_one_precision_and_predict_in_another():
    assert KMeans(2).fit(PAIRS.astype(np.float32)).predict(PAIRS).tolist() == [0, 0, 1, 1]


def with_cell(value):
    rows = PAIRS.copy()
    rows[2, 1] = value
    return rows


@pytest.mark.parametrize("init", ["auto", "random", "furthest", "k-means||", "bisecting"])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (with_cell(np.inf), "infinity at row 2, column 1"),
        (with_cell(np.nan), "NaN at row 2, column 1"),
        (with_cell(1e200), r"1e\+200 at row 2, column 1; the limit"),
        (sparse.csc_array(with_cell(np.nan)), "NaN at row 2, column 1"),
        (np.ma.masked_equal(PAIRS, 10), "masked value at row 2, column 0"),
        (sparse.csr_array(([1.0, 2], [0, 2**30], [0, 1, 2]), (2, 2)), "matrix is damaged"),
        (np.empty((0, 2)), "no rows"),
        (np.empty((4, 0)), "no columns"),
        (PAIRS[:1], "more clusters than rows"),
    ],
)
def test_bad_rows(rows, message, init):
    for call in (KMeans(2, init=init).fit, lambda rows: initial_centers(rows, 2, init=init)):
        with pytest.raises(InputError, match=message):
            call(rows)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 0}, "n_clusters must be a whole number, at least 1"),
        ({"n_clusters": 2.5}, "n_clusters must be"),
        ({"init": np.zeros((2, 3))}, "have 3 columns, but the data has 2"),
        ({"init": np.zeros((3, 2))}, "3 starting centres, but n_clusters=2"),
        ({"init": [[0, 0], [1, np.nan]]}, "NaN or infinity at row 1, column 1"),
        ({"init": "best"}, "init must be one of"),
        ({"metric": "manhattan"}, "metric must be one of"),
        ({"refine": True}, "refine must be one of"),
        ({"tol": -1}, "tol must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"n_init": 0}, "n_init must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"n_local_trials": 0}, "n_local_trials must be"),
        ({"random_state": "seed"}, "random_state must be"),
        ({"estimate_k": True, "min_size": 1}, "cannot be combined with min_size"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        KMeans(**{"n_clusters": 2, **options}).fit(PAIRS)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1, 1], "negative at row 1"),
        ([1, 1, np.nan, 1], "NaN at row 2"),
        ([1, 1, 1, np.inf], "infinite at row 3"),
        ([0, 0, 0, 0], "all zero"),
        ([1, 1], "there are 4 rows"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(InputError, match=message):
        KMeans(2).fit(PAIRS, sample_weight=weights)


def test_new_rows_must_have_the_same_width():
    with pytest.raises(ValueError, match="3 features"):
        KMeans(2).fit(PAIRS).predict(np.zeros((1, 3)))


def test_works_in_a_pipeline_and_a_search():
    pipeline = make_pipeline(StandardScaler(with_std=False), KMeans(2))
    assert pipeline.fit_predict(PAIRS).tolist() == [0, 0, 1, 1]
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [1, 2]}, cv=2).fit(
        np.tile(PAIRS, (2, 1))
    )
    assert search.best_params_ == {"kmeans__n_clusters": 2}


def differ_by_chance(estimator):
    reason = "weights and repeated rows draw different starts"
    return {
        f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [KMeans(), KMeans(init="k-means++")], expected_failed_checks=differ_by_chance
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
