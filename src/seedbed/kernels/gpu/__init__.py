"""Triton kernels. Row numbers count from the start of a block, and offsets are 64-bit.

They must be compiled without fused multiply-adds, which would change the deciding distance and
spoil the two-float sums. A barrier comes before each store to a place that the kernel also reads,
since several warps may hold a copy of one value.
"""
