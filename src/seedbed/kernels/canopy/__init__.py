"""Kernels for canopy clustering and its second stages."""
