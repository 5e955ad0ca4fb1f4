"""Generalized low rank models: a table as a product XY, under any losses and regularisers."""

from seedbed.glrm.losses import Loss
from seedbed.glrm.regularizers import Regularizer

__all__ = ["Loss", "Regularizer"]
