"""The results of a constrained fit, and the tests of its measurements."""
