"""Exact, normalised log densities for likelihoods. They broadcast like NumPy, and run on every fast evaluator."""

from batpy.core.logpdf import (
    binomial,
    breit_wigner,
    chi_square,
    gamma,
    log_normal,
    normal,
    poisson,
    split_normal,
    voigt,
)

__all__ = [
    "binomial",
    "breit_wigner",
    "chi_square",
    "gamma",
    "log_normal",
    "normal",
    "poisson",
    "split_normal",
    "voigt",
]
