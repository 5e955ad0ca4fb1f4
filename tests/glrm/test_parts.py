"""Rows in parts give what the same rows give in memory."""

import pickle

import numpy as np
import pandas as pd
import pytest
from glrm_reference import LOSSES, PERIOD, REGULARIZERS, cells_for
from parted import Chunks
from scipy import sparse

from seedbed import GLRM, InputError, load, scan

BOTH = {"regularization_x": "quadratic", "regularization_y": "quadratic"}
SHORT = {"gamma_x": 0.5, "gamma_y": 0.5, "max_iter": 8, "period": PERIOD, "random_state": 0}


def close(found, wanted):
    np.testing.assert_allclose(np.asarray(found), wanted, rtol=1e-5, atol=1e-5)


def agree(rows, parts=None, rank=3, **settings):
    settings = SHORT | settings
    parts = Chunks.of(rows, 37) if parts is None else parts
    whole, parted = GLRM(rank, **settings).fit(rows), GLRM(rank, **settings).fit(parts)
    close(parted.history_, whole.history_)
    close(parted.components_, whole.components_)
    close(parted.embedding_, whole.embedding_)
    close(parted.svd().singular_values, whole.svd().singular_values)
    return whole, parted, parts


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss(loss):
    cells = cells_for(loss)
    whole, parted, parts = agree(cells, loss=loss, **BOTH)
    close(whole.transform(parts), whole.transform(cells))
    close(whole.impute(parts), whole.impute(cells))
    close(parted.score(parts), whole.score(cells))


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("name", REGULARIZERS)
def test_every_regulariser(name, gaps):
    agree(cells_for("quadratic", gaps=gaps), regularization_x=name, regularization_y="l2")


@pytest.mark.parametrize("init", ["svd", "random", "furthest", "k-means++", "X", "Y"])
def test_every_start(init):
    random = np.random.default_rng(0)
    given = {"X": {"X": random.random((90, 3))}, "Y": random.random((3, 8))}
    agree(cells_for("quadratic"), init=given.get(init, init), n_init=2, **BOTH)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
@pytest.mark.parametrize("width", [5, 43])
def test_narrow_types_are_read_as_they_are(dtype, width):
    cells = cells_for("poisson", width=width, gaps=0).clip(max=255)
    whole, parted, _ = agree(cells.astype(dtype))
    assert parted.stop_reason_ == "closed form"
    close(whole.embedding_, GLRM(3).fit_transform(cells))


def test_half_precision_keeps_its_gaps():
    cells = cells_for("quadratic", width=11).astype(np.float16)
    close(agree(cells, **BOTH)[0].history_, agree(cells.astype(float), **BOTH)[0].history_)


@pytest.mark.parametrize("sparse_as", ["zeros", "gaps"])
@pytest.mark.parametrize("on_x", ["quadratic", "non_negative"])
def test_sparse_rows(sparse_as, on_x):
    rows = sparse.random_array((200, 60), density=0.2, rng=0, format="csr")
    whole, parted, parts = agree(rows, sparse_as=sparse_as, **BOTH | {"regularization_x": on_x})
    close(parted.evaluate(parts, hide=0.2).error, whole.evaluate(rows, hide=0.2).error)
    filled = [sparse.csr_array(run) for run in whole.impute(parts)]
    close(sparse.vstack(filled).toarray(), sparse.csr_array(whole.impute(rows)).toarray())


def test_wide_sparse_rows_take_few_passes():
    random = np.random.default_rng(0)
    topics = sparse.random_array((3, 3000), density=0.02, rng=0, format="csr")
    rows = sparse.csr_array(random.random((3000, 3)) > 0.8) @ topics
    rows = rows + 0.1 * sparse.random_array(rows.shape, density=0.002, rng=1)
    parts = agree(rows, Chunks.of(rows, 1000))[2]
    assert parts.reads <= 3 * 13


def test_numbers_as_levels():
    cells = np.round(cells_for("quadratic"))
    cells[:80, 0] = cells[:80, 0].clip(max=0)  # so that the first parts lack some levels
    agree(cells, loss={0: "ordinal", 1: "categorical"}, **BOTH)


@pytest.mark.parametrize("seed", range(8))
def test_rounding_does_not_choose_a_sign(seed):
    rows = np.random.default_rng(seed).standard_normal((90, 2))
    whole, parted, _ = agree(rows, rank=2, scaling="standardize")
    assert (whole.components_[:, 0] > 0).all()
    close(parted.svd().right_vectors, whole.svd().right_vectors)


def test_an_iteration_is_one_pass():
    counts = []
    for max_iter in (2, 22):
        parts = Chunks.of(cells_for("quadratic"), 45)
        GLRM(3, n_init=1, **SHORT | BOTH | {"max_iter": max_iter}).fit(parts)
        counts.append(parts.reads / 2)
    assert counts[1] - counts[0] <= 20 * 1.3  # a step with momentum may be taken back
    assert counts[0] <= 9


def test_errors_and_files(tmp_path):
    cells = cells_for("quadratic", width=7)  # so that parts start inside a random word
    whole, parted, parts = agree(cells, **BOTH)
    close(parted.holdout_error(parts).error, whole.holdout_error(cells).error)
    own = parted.evaluate(parts, embedding=parted.embedding_)
    close(own.error, whole.evaluate(cells, embedding=whole.embedding_).error)
    x = whole.embedding_
    close(whole.inverse_transform(Chunks.of(x, 20)), whole.inverse_transform(x))
    parted.save(tmp_path / "model.npz")
    for copy in (load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(parted))):
        close(copy.impute(cells), whole.impute(cells))


@pytest.mark.parametrize(
    ("loss", "value", "message"),
    [("quadratic", np.inf, "infinity at row 77"), ("poisson", -1, "has -1 at row 77")],
)
def test_a_fault_is_placed_among_all_rows(loss, value, message):
    cells = cells_for(loss)
    model = GLRM(2, loss=loss, **SHORT).fit(cells)
    cells[77, 2] = value
    for call in (model.transform, model.impute, model.fit):
        with pytest.raises(InputError, match=message):
            np.asarray(call(Chunks.of(cells, 37)))
    with pytest.raises(InputError, match="has 3 features"):
        model.transform(Chunks.of(cells[:, :3], 37))


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    size, side = random.standard_normal((2, 300))
    frame = pd.DataFrame(
        {
            "plant": "north",
            "amount": 500 + 100 * size,
            "colour": np.array(["red", "green", "blue"])[np.digitize(side, (-0.5, 0.5))],
            "weight": 3 + size + side,
            "day": pd.Timestamp("2024-06-01") + pd.to_timedelta(np.round(30 * side), "D"),
        }
    ).sort_values("colour", ignore_index=True)
    return frame.mask(random.random(frame.shape) < 0.1)


def test_a_mixed_table(table, tmp_path):
    table.to_parquet(tmp_path / "table.parquet")
    for parts in (Chunks.of(table, 70), scan(tmp_path / "table.parquet")):
        whole, parted, _ = agree(table, parts, **BOTH)
        assert (parted.left_out_, parted.losses_) == (whole.left_out_, whole.losses_)
        close(whole.transform(parts), whole.transform(table))
        close(parted.holdout_error(parts).error, whole.holdout_error(table).error)
        filled = pd.concat(parted.impute(parts), ignore_index=True)
        pd.testing.assert_frame_equal(filled, whole.impute(table), check_dtype=False, rtol=1e-4)


def test_the_limit_does_not_change_the_kind_of_answer_for_rows_in_hand(table):
    model = GLRM(2, memory_limit="200kB", **SHORT | BOTH).fit(table)
    x = np.tile(model.embedding_, (20, 1))
    assert model.inverse_transform(x).shape == (len(x), table.shape[1])
    rows = sparse.random_array((3000, 20), density=0.2, rng=0, format="csr")
    assert not (model.fit(rows).impute(rows) != rows).nnz
    x = model.fit_transform(rows)
    x += 1
    close(model.embedding_, x - 1)
