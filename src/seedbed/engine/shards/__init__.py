"""Runs of rows with their kernels and per-row state."""
