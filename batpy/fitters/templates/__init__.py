"""Fits of summed templates to histograms in one or more channels.

`inputs` and `systematics` check what the user gives. `prediction` turns parameters into each process's mean in
each bin, and `counts` scores the data against those; both also give their derivatives. `fitter` joins them.
"""
