"""The numba evaluator. Importing its modules imports numba."""
