"""The default range of a yield: from 0 to beyond anything that the data allow."""

import math

import numpy as np
from scipy import special

from batpy.core.errors import ModelError
from batpy.fitters.counts import count_scales
from batpy.fitters.templates.inputs import Channels, Templates
from batpy.results.posterior import Posterior

_RAREST = 1e-9
_MOST_IN_UPPER_HALF = 0.001


def default_upper_limit(process: str, data: Channels, templates: Templates) -> float:
    """Twice the yield that would overshoot all the data of its channels, at its lowest plausible efficiency."""
    own = {channel: template for (name, channel), template in templates.items() if name == process}
    weight = max(1 / float(count_scales(data[channel]).min()) for channel in own)
    events = sum(float(data[channel].values().sum()) for channel in own)
    most_events = weight * special.gammainccinv(events / weight + 1, _RAREST)
    limit = 2 * most_events / sum(template.lowest_efficiency() for template in own.values())
    unit = 10.0 ** (math.floor(math.log10(limit)) - 1)
    return math.ceil(limit / unit) * unit


def check_not_cut(posterior: Posterior, name: str) -> None:
    """Refuse a posterior that reaches the end of a default range: its tail then goes on for ever."""
    variable = posterior.variable(name)
    if variable.free and np.greater(1 - posterior.marginal(name).cdf(0.5 * variable.upper), _MOST_IN_UPPER_HALF):
        raise ModelError(
            f"The data do not bound the yield {name!r}: its systematics or its few template entries can scale the "
            f"process to nothing, so the result would depend on the default range [0, {variable.upper:g}]. Give it "
            f"a prior or a range, as in parameters={{{name!r}: (0, 1000)}}."
        )
