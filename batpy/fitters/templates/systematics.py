"""The user's descriptions of systematics, as variations of templates."""

from numbers import Real
from typing import Any

import numpy as np

from batpy.core.arrays import Array
from batpy.core.errors import DataError, ModelError
from batpy.fitters.templates.inputs import Channels, Templates, by_channel, place
from batpy.fitters.templates.template import Template, Variation

_LARGEST_RATE_CHANGE = 4.0  # a factor beyond this means that the variation is scaled in another way

Variations = dict[tuple[str, str], Variation]
"""By process and channel."""


def rate_variation(name: str, up: Any, down: Any) -> Variation:
    """A rise by the share `up` at theta = +1 and a fall by the share `down` at -1."""
    down = up if down is None else down
    if not all(isinstance(share, Real) and abs(float(share)) < 1 for share in (up, down)):
        raise ModelError(
            f"The systematic {name!r} needs relative changes below 1, such as up=0.05, down=0.03 for +5% and -3%, "
            f"but got {up!r} and {down!r}."
        )
    if up * down < 0:
        raise ModelError(
            f"The systematic {name!r} has up={up:g} and down={down:g}. Give both the same sign: up=0.05, down=0.03 "
            "is +5% and -3%. If both variations really move the rate the same way, pass them to add_shape_systematic."
        )
    return Variation(name, float(up), float(down))


def shape_variations(
    name: str, process: str, up: Any, down: Any, keep_rate: bool, data: Channels, templates: Templates
) -> Variations:
    """The variations that turn the process's templates into `up` and `down`. Without `down` they are mirrored."""
    role = f"variation {name!r} of the template {process!r}"
    ups = by_channel(up, data, f"the up {role}")
    downs = ups if down is None else by_channel(down, data, f"the down {role}")
    if set(ups) != set(downs):
        raise ModelError(f"The {role} has the channels {list(ups)} up, but {list(downs)} down. Give both the same.")
    variations = {}
    for channel in ups:
        if (template := templates.get((process, channel))) is None:
            raise ModelError(f"The process {process!r} has no entries{place(channel)}, so {name!r} cannot vary them.")
        rise, fall = (
            _change(template, varied[channel].values().ravel(), keep_rate, f"The {role}{place(channel)}")
            for varied in (ups, downs)
        )
        variations[process, channel] = Variation(name, rise, rise if down is None else -fall)
    return variations


def with_variations(templates: Templates, variations: Variations) -> Templates:
    """The templates with these variations added."""
    for (process, channel), new in variations.items():
        for old in templates[process, channel].variations:
            if old.systematic == new.systematic and old.is_shape == new.is_shape:
                raise ModelError(
                    f"The systematic {new.systematic!r} already varies the {'shape' if new.is_shape else 'rate'} of "
                    f"{process!r}{place(channel)}. Give an independent effect its own name."
                )
    return templates | {key: templates[key].varied(variation) for key, variation in variations.items()}


def _change(template: Template, varied: Array, keep_rate: bool, role: str) -> Array:
    ratio = varied.sum() / template.contents.sum()
    if not (ratio > 0 if keep_rate else 1 / _LARGEST_RATE_CHANGE < ratio < _LARGEST_RATE_CHANGE):
        raise DataError(
            f"{role} sums to {varied.sum():g}, but the template to {template.contents.sum():g}. Scale it like the "
            "template, or pass keep_rate=True to use only its shape."
        )
    return np.where(template.entries > 0, (varied / ratio if keep_rate else varied) - template.contents, 0.0)
