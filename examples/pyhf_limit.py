"""An upper limit from a HistFactory workspace and a signal patch. It needs pyhf."""

import batpy

uncertainty = {"name": "control_sample", "type": "shapesys", "data": [4.0, 2.0]}
background = {"name": "background", "data": [40.0, 9.0], "modifiers": [uncertainty]}
workspace = {
    "channels": [{"name": "search", "samples": [background]}],
    "observations": [{"name": "search", "data": [43.0, 8.0]}],
    "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": []}}],
    "version": "1.0.0",
}
signal = {"name": "signal", "data": [3.0, 6.0], "modifiers": [{"name": "mu", "type": "normfactor", "data": None}]}

model = batpy.BCPyhfModel(workspace, patch=[{"op": "add", "path": "/channels/0/samples/1", "value": signal}])
print(f"observed 95% upper limit on mu: {model.sample(seed=1).marginal('mu').upper_limit(0.95):.2f}")

toys = batpy.ensemble_test(model, 60, model.initial | {"mu": 0.0}, seed=1)
print(f"expected: {toys.expected_limits('mu')[0]:.2f}")
