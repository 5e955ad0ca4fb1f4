"""Kernels for sums that do not depend on their order."""
