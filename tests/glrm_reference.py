"""The objective in plain NumPy, written from the definitions."""

import numpy as np
from scipy import special

LOSSES = {
    "quadratic": lambda u, a: (u - a) ** 2,
    "absolute": lambda u, a: abs(u - a),
    "huber": lambda u, a: np.where(abs(u - a) <= 1, (u - a) ** 2 / 2, abs(u - a) - 0.5),
    "poisson": lambda u, a: np.exp(u) - a * u + a * np.log(np.maximum(a, 1e-300)) - a,
    "periodic": lambda u, a: 1 - np.cos(2 * np.pi * (u - a) / 7),
    "logistic": lambda u, a: -special.log_expit((2 * a - 1) * u),
    "hinge": lambda u, a: np.maximum(0, 1 - (2 * a - 1) * u),
}
PERIOD = 7
PENALTIES = {
    "quadratic": lambda v: (v**2).sum(axis=-1),
    "l2": lambda v: np.sqrt((v**2).sum(axis=-1)),
    "l1": lambda v: abs(v).sum(axis=-1),
}
CONSTRAINTS = {
    "non_negative": lambda v: (v >= 0).all(),
    "one_sparse": lambda v: (v >= 0).all() and ((v > 0).sum(axis=-1) == 1).all(),
    "unit_one_sparse": lambda v: np.isin(v, (0, 1)).all() and (v.sum(axis=-1) == 1).all(),
    "simplex": lambda v: (v >= 0).all() and np.allclose(v.sum(axis=-1), 1, atol=1e-12),
}
REGULARIZERS = [None, *PENALTIES, *CONSTRAINTS]


def penalty(name, vectors):
    if name in CONSTRAINTS:
        assert CONSTRAINTS[name](vectors)
    return PENALTIES[name](vectors).sum() if name in PENALTIES else 0.0


def objective(model, cells, x):
    """Of an unscaled model with one loss."""
    y = model.components_
    loss = np.nansum(LOSSES[model.loss](x @ y, cells))
    on_x, on_y = penalty(model.regularization_x, x), penalty(model.regularization_y, y.T)
    return loss + model.gamma_x * on_x + model.gamma_y * on_y


def cells_for(loss, height=90, width=8, gaps=0.15, seed=0):
    random = np.random.default_rng(seed)
    product = random.random((height, 3)) @ random.normal(0.3, 1, (3, width))
    cells = product + 0.3 * random.standard_normal(product.shape)
    if loss == "poisson":
        cells = random.poisson(np.exp(product)).astype(float)
    elif loss in ("logistic", "hinge"):
        cells = (cells > 0.3).astype(float)
    return np.where(random.random(cells.shape) < gaps, np.nan, cells)
