"""H2O's grid search."""

from seedbed.h2o.grid.grid_search import H2OGridSearch

__all__ = ["H2OGridSearch"]
