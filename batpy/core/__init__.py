"""Values that every other layer shares: errors, variables, priors, log densities, tables and the target."""
