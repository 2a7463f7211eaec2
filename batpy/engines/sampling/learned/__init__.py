"""The default sampler: explore, learn a mixture that resembles the posterior, freeze it, and propose from it."""
