"""Fits of summed templates to histograms in one or more channels.

`inputs` and `systematics` check what the user gives. `prediction` turns parameters into each process's mean in
each bin, and `counts` scores the data against those; both also give their derivatives. `likelihood` joins
them, `model` is its front as a `BCModel`, and `fitter` adds the p-value and the result.
"""
