"""Ways to run a user's function on many points, the choice among them, and their audit.

`AutoEvaluator` is the entry. It runs the function as written (`plain`), on an array that carries a batch
axis (`batch`), or through numba (`compiled`), and holds the fast ways to the plain one's values.
"""
