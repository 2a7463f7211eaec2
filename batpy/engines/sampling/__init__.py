"""Markov chains. A pre-run in `walk` or `learned` makes a frozen `Kernel`, and `main_run` drives any of them."""
