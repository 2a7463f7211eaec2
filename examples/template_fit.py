"""A cross section from two channels, with efficiencies, systematics and the templates' own statistics."""

import numpy as np
from scipy import stats

import batpy

rng, edges = np.random.default_rng(1), np.linspace(0, 200, 21)
LUMINOSITY, EFFICIENCIES, WIDTHS = 50.0, {"ee": 0.3, "mumu": 0.45}, {"ee": 12.0, "mumu": 8.0}


def histogram(*samples):
    return np.histogram(np.concatenate(samples), edges)


def measured(channel):
    signal = rng.normal(125, WIDTHS[channel], rng.poisson(4.0 * LUMINOSITY * EFFICIENCIES[channel]))
    return histogram(signal, rng.exponential(80, 1100))


signal_events = {channel: rng.normal(125, width, 5000) for channel, width in WIDTHS.items()}
data = {channel: measured(channel) for channel in WIDTHS}
fitter = batpy.BCTemplateFitter(
    data,
    {
        "signal": {channel: histogram(events) for channel, events in signal_events.items()},
        "background": {channel: histogram(rng.exponential(80, 8000)) for channel in WIDTHS},
    },
    {"cross_section": (0, 20), "luminosity": stats.norm(LUMINOSITY, 1.0)},
    yields={"signal": lambda cross_section, luminosity: cross_section * luminosity},
    efficiencies={"signal": EFFICIENCIES},
)
fitter.add_rate_systematic("muon trigger", 0.04, 0.06, processes="signal", channels="mumu")
up, down = ({name: histogram(scale * events) for name, events in signal_events.items()} for scale in (1.02, 0.98))
fitter.add_shape_systematic("energy scale", "signal", up, down)

fit = fitter.fit(seed=1)
print(fit.summary())
print("Signal fraction:", repr(fit.fraction("signal")))
for channel in fitter.channels:
    alone = fitter.only(channels=channel, systematics=[]).sample(seed=1, ess=2000)
    print(f"{channel} alone, without systematics:", repr(alone.marginal("cross_section")))
fit.plot().savefig("template_fit.png")
fit.save("template_fit.root")
