"""Gradient moves for many parameters: Hamiltonian Monte Carlo on many chains at once.

`launch.hamiltonian_start` is the entry. Gradients only propose; every move is accepted or not by the audited values
of the posterior, so a poor gradient costs time and nothing else.
"""
