"""Constrained fits: measurements of any density, restricted to equations and inequalities.

`statement` collects a problem, `solving` analyses it, `sampling` draws from it, and `judging` holds the results.
`combination`, `flows`, `kinematics` and `vertex` state common problems, and `events` fits many at once.
Points are `x[variable, point]` throughout.
"""
