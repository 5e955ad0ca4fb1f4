import glrm_reference as reference
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import optimize

from seedbed.glrm.losses import LOSSES
from seedbed.glrm.regularizers import REGULARIZERS

numbers = st.floats(-6, 6)
roundings = st.sampled_from([1.0, 0.1, 0.01])
vectors = st.lists(st.integers(-300, 300), min_size=1, max_size=5).map(lambda v: np.array(v) / 100)


def terms(name, u, a, rounding):
    domain = LOSSES[name].domain
    a = float(a > 0) if domain == "flag" else abs(a) if domain == "non-negative" else a
    return a, *LOSSES[name].formula(u, a, rounding, reference.PERIOD)


@pytest.mark.parametrize("name", reference.LOSSES)
class TestLosses:
    @given(numbers, numbers, roundings)
    def test_value_is_the_definition_rounded_from_above(self, name, u, a, rounding):
        datum, exact, *_ = terms(name, u, a, 1e-150)
        assert exact == pytest.approx(reference.LOSSES[name](u, datum), abs=1e-12)
        assert exact <= terms(name, u, a, rounding)[1] <= exact + rounding

    @given(numbers, numbers, roundings)
    def test_derivatives_match_finite_differences(self, name, u, a, rounding):
        step = 1e-6
        below, here, above = (terms(name, u + move, a, rounding)[1:] for move in (-step, 0, step))
        assert here[1] == pytest.approx((above[0] - below[0]) / (2 * step), rel=1e-5, abs=1e-4)
        assume(abs(above[2] - below[2]) < 1e-2)  # curvature jumps where a parabola ends
        bend = max((above[1] - below[1]) / (2 * step), 0)
        assert here[2] == pytest.approx(bend, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("name", sorted(reference.LOSSES.keys() - {"poisson"}))
@given(numbers, numbers, numbers, roundings)
def test_the_bounding_parabola_lies_above_the_loss(name, u, a, move, rounding):
    _, value, slope, _, bound = terms(name, u, a, rounding)
    assert (
        terms(name, u + move, a, rounding)[1] <= value + slope * move + bound * move**2 / 2 + 1e-9
    )


@given(st.lists(numbers, min_size=1, max_size=6))
def test_an_ordinal_cell_decodes_to_the_level_of_least_loss(scores):
    scores, hinge = np.array(scores), reference.LOSSES["hinge"]
    costs = [
        hinge(scores, level > np.arange(len(scores))).sum() for level in range(len(scores) + 1)
    ]
    assert costs[LOSSES["ordinal"].decode(scores[None])[0]] == pytest.approx(min(costs))


def least_by_search(name, v, cost):
    size, axes = len(v), np.eye(len(v))
    if name == "unit_one_sparse":
        return min(map(cost, axes))
    if name == "one_sparse":
        return min(
            optimize.minimize_scalar(lambda s, e=axis: cost(s * e), bounds=(0, 5)).fun
            for axis in axes
        )
    if name in reference.PENALTIES:
        return min(optimize.minimize(cost, start, method="Powell").fun for start in (v, 0 * v))
    sums = [{"type": "eq", "fun": lambda w: w.sum() - 1}] * (name == "simplex")
    start, bounds = np.full(size, 1 / size), [(0, None)] * size
    return optimize.minimize(cost, start, bounds=bounds, constraints=sums, tol=1e-12).fun


@pytest.mark.parametrize("name", reference.REGULARIZERS[1:])
@settings(max_examples=25)
@given(vectors, st.sampled_from([0.0, 0.2, 1.5]))
def test_proximal_steps_match_numerical_minimisation(name, v, t):
    def cost(w):
        return t * reference.PENALTIES.get(name, lambda _: 0)(w) + ((w - v) ** 2).sum() / 2

    w = v.copy()
    REGULARIZERS[name].prox(w, t)
    assert REGULARIZERS[name].penalty(w) == pytest.approx(reference.penalty(name, w))
    assert cost(w) <= least_by_search(name, v, cost) + 1e-7
