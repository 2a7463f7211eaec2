"""A posterior in the form that ArviZ takes."""

import warnings
from typing import Any

from batpy.core.errors import import_optional
from batpy.io.names import unique_names
from batpy.results.posterior import Posterior

_DIMENSIONS = ("chain", "draw")


def to_arviz(posterior: Posterior) -> Any:
    """The result of `Posterior.to_arviz`."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # 0.23 announces 1.0 when imported
        arviz = import_optional("arviz", "pip install arviz")
    xarray = import_optional("xarray", "pip install arviz")
    originals = [variable.name for variable in posterior.sampled]
    # A slash would make a path in a DataTree and in NetCDF.
    names = unique_names(originals, lambda name: name.replace("/", "_over_"), _DIMENSIONS)
    variables = {
        name: (_DIMENSIONS, posterior[v.name].copy(), {"batpy_name": v.name} | ({"units": v.unit} if v.unit else {}))
        for name, v in zip(names, posterior.sampled, strict=True)
    }
    coordinates = {"chain": range(posterior.chains), "draw": range(posterior.draws)}
    about = {"inference_library": "batpy", "inference_library_version": posterior.run.version or "C++ BAT"}
    statistics = {"lp": (_DIMENSIONS, posterior.log_likelihood + posterior.log_prior)}
    groups = {
        "posterior": xarray.Dataset(variables, coordinates, about),
        "sample_stats": xarray.Dataset(statistics, coordinates, about),
    }
    return arviz.InferenceData(**groups) if arviz.__version__.startswith("0.") else xarray.DataTree.from_dict(groups)
