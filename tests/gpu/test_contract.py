"""The engine's contract suite on the GPU shard, with inputs small enough for the interpreter."""

import numpy as np
import pytest
from engine import test_assignment as assigning
from engine import test_cover as covering

exact_at_every_pass = assigning.test_labels_are_exact_at_every_pass.hypothesis.inner_test
exact_trials = covering.test_trials_and_adoptions_are_exact.hypothesis.inner_test
exact_turns = covering.test_a_pool_takes_the_turns_that_the_seeding_would.hypothesis.inner_test


@pytest.mark.parametrize(
    ("kind", "height", "width", "k", "dtype"),
    [
        ("blobs", 200, 17, 140, np.float32),
        ("blobs", 100, 130, 20, np.float64),
        ("blobs", 1, 1, 1, np.float32),
        ("grid", 130, 9, 18, np.float32),
        ("offset", 100, 35, 7, np.float64),
        ("outliers", 130, 8, 17, np.float32),
        ("tiny", 70, 3, 9, np.float32),
        ("huge", 70, 2, 17, np.float32),
        ("far clumps", 60, 5, 9, np.float64),
        ("repeats", 33, 16, 7, np.float32),
        ("wild", 70, 3, 17, np.float64),
    ],
)
def test_labels_are_exact_at_every_pass(open_engine, kind, height, width, k, dtype):
    exact_at_every_pass(open_engine, height + k, kind, height, width, k, dtype)


@pytest.mark.parametrize(("width", "offset", "outlier"), [(1, 1e5, 1), (9, 0, 1e25)])
def test_trials_and_adoptions_are_exact(open_engine, width, offset, outlier):
    exact_trials(open_engine, 1, 60, width, offset, outlier)


def test_close_gains_are_ranked_exactly(open_engine):
    exact_turns(open_engine, 0, 40, 17, 1e20, 2, True)


test_ties = assigning.test_exact_ties_go_to_the_lowest_number
test_dtypes = assigning.test_every_dtype_is_read_as_float64_would_be
test_no_trace = assigning.test_a_passing_outlier_leaves_no_trace_in_the_sums
test_weighted_figures = assigning.test_weighted_figures
test_draws = covering.test_draws_invert_the_running_cost
test_extreme_draws = covering.test_extreme_draws_land_on_rows_with_weight
