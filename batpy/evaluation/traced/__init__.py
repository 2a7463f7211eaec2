"""Running a function through JAX: `array` records what the NumPy code does, and `runner` compiles that."""
