"""Ways to run a user's function on many points, the choice among them, and their audit.

`auto.AutoEvaluator` is the entry. It runs the function as written (`plain`), on an array that carries a batch axis
(`batch`), through numba (`compiled`) or through JAX (`traced`), here or on `workers`, and holds the fast ways to the
plain one's values. `gradient.AutoGradient` finds its derivatives.
"""
