"""The NumPy batch: the user's function, run once on an array-like that stands for many points."""
