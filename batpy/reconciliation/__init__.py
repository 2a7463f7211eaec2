"""Measurements under constraints: data reconciliation, and kinematic and vertex fits."""
