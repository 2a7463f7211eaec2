"""Ready-made models that fit a function or templates to data."""
