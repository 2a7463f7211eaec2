"""Integrals of a target, as logarithms with their errors."""
