"""What a fitted `GLRM` reports and stores."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from seedbed.estimators.glrm_cells import Coder
from seedbed.glrm.losses import LOSSES
from seedbed.glrm.model import ColumnErrors, Model
from seedbed.glrm.prior import Cloud, Prior
from seedbed.glrm.problem import Layout, Problem, Term
from seedbed.glrm.regularizers import REGULARIZERS


class ColumnError(NamedTuple):
    """The root mean squared error in the column's own units, or the share of wrong levels."""

    cells: int
    error: float
    baseline: float  #: of filling with the training mean or commonest level
    has_levels: bool


@dataclass(frozen=True)
class Errors:
    """How far rebuilt cells are from the true ones."""

    #: The mean over the cells of: a number's squared error over its column's training variance,
    #: or 1 for a wrong level. It can be compared across ranks, losses and scalings.
    error: float
    baseline: float  #: the same for filling with the training means and commonest levels
    numerr: float  #: the summed squared error of the numbers, in working units
    caterr: int  #: how many levels and flags are wrong
    numcnt: int
    catcnt: int
    held_out: bool  #: the cells were hidden while the rows were embedded
    by_column: dict[Any, ColumnError] = field(repr=False)


def errors_of(model: Model, names: Sequence[Any], sums: ColumnErrors, held_out: bool) -> Errors:
    layout, counts = model.problem.layout, sums.seen.astype(int)
    has_levels, misses = layout.levels > 0, np.array([sums.error, sums.baseline])
    variance = np.where(has_levels | (model.deviation == 0), 1.0, model.deviation**2)
    with np.errstate(invalid="ignore"):  # NaN where no cell was compared
        overall, means = (misses / variance).sum(axis=1) / counts.sum(), misses / counts
    means = np.where(has_levels, means, np.sqrt(means))
    rows = zip(counts.tolist(), *means.tolist(), has_levels.tolist(), strict=True)
    return Errors(
        float(overall[0]),
        float(overall[1]),
        float((sums.error * layout.factor**2)[~has_levels].sum()),
        int(sums.error[has_levels].sum()),
        int(counts[~has_levels].sum()),
        int(counts[has_levels].sum()),
        held_out,
        dict(zip(names, map(ColumnError._make, rows), strict=True)),
    )


def model_state(model: Model) -> dict[str, Any]:
    problem, layout = model.problem, model.problem.layout
    terms = {"on_x": problem.on_x, "on_y": problem.on_y}
    return {
        "losses": [[loss.name, loss.parameter] for loss in layout.kinds],
        **{
            name: getattr(layout, name) for name in ("kind_of", "levels", "shift", "factor", "unit")
        },
        **{name: [term.regularizer.name, term.gamma] for name, term in terms.items()},
        "y": model.y,
        "usual": model.usual,
        "deviation": model.deviation,
        "highest": model.highest,
        "n_rows": model.cloud.height,
        "x_gram": model.cloud.gram,
        "prior": model.cloud.prior._asdict(),
    }


def model_from_state(state: dict[str, Any], coder: Coder) -> Model:
    """Kernels trust these arrays' sizes, so each is checked."""

    def by_column(name: str, dtype: type) -> np.ndarray:
        return np.array(state[name], dtype).reshape(len(coder.names))

    kinds = tuple(
        dataclasses.replace(LOSSES[name], parameter=float(value)) for name, value in state["losses"]
    )
    kind_of, levels = by_column("kind_of", int), by_column("levels", int)
    shift, factor = by_column("shift", float), by_column("factor", float)
    layout = Layout(kinds, kind_of, levels, shift, factor, float(state["unit"]))
    y = np.array(state["y"], float, order="C")
    if y.ndim != 2 or not y.size or len(y) != layout.width or np.diff(layout.edges).min() < 1:
        raise ValueError("its components do not match its columns")
    on_x, on_y = (
        Term(REGULARIZERS[state[key][0]], float(state[key][1])) for key in ("on_x", "on_y")
    )
    usual, deviation, highest = (by_column(key, float) for key in ("usual", "deviation", "highest"))
    cloud = Cloud(state["n_rows"], state["x_gram"], Prior(**state["prior"]))
    square = (y.shape[1],) * 2
    if {cloud.gram.shape, cloud.prior.covariance.shape, cloud.prior.mean.shape * 2} != {square}:
        raise ValueError("its prior does not match its components")
    return Model(Problem(layout, on_x, on_y), y, usual, deviation, highest, cloud)
