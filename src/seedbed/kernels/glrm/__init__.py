"""Kernels for low rank models. They work on tiles of rows, one row to a vector lane."""
