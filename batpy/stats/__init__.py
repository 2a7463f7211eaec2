"""Statistics of draws and weights, as pure functions of arrays."""
