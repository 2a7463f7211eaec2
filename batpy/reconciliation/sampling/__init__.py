"""Kernels that move on the constraints, and the choice among them."""
