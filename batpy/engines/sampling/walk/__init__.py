"""Random-walk Metropolis-Hastings as in BAT: one parameter at a time, or all at once, with tuned or given proposals."""
