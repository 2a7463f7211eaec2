"""`BCModel`: a definition with its verbs."""

from batpy.model import scanning
from batpy.model.definition import Definition
from batpy.model.goodness import p_value, predictive_p_value
from batpy.model.gridding import marginalise_on_grid
from batpy.model.integration import integrate
from batpy.model.mode_finding import find_mode
from batpy.model.prior_sampling import sample_prior
from batpy.model.reweighting import reweight
from batpy.model.sampling import sample


class BCModel(Definition):
    """The base of all models. A subclass adds its parameters and defines `log_likelihood`.

    A model describes a problem and stores no results: each verb looks at the model as it is then, and returns
    a frozen value.
    """

    sample = sample
    sample_prior = sample_prior
    find_mode = find_mode
    p_value = p_value
    predictive_p_value = predictive_p_value
    integrate = integrate
    marginalise_on_grid = marginalise_on_grid
    profile = scanning.profile
    slice = scanning.slice
    reweight = reweight
