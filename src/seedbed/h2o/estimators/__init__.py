"""H2O's estimators."""

from seedbed.h2o.estimators.glrm import H2OGeneralizedLowRankEstimator
from seedbed.h2o.estimators.kmeans import H2OKMeansEstimator

__all__ = ["H2OGeneralizedLowRankEstimator", "H2OKMeansEstimator"]
