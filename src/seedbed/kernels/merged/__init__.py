"""Kernels that merge the answers of many parts."""
