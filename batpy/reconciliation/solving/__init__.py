"""From a stated problem to its independent equations, its free variables and its Gaussian approximation."""
