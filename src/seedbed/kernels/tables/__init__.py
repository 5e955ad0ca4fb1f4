"""Kernels for tables."""
