"""Finding where a posterior has its mass, from its ranges alone: by climbing (`basins`) and by `tempering`."""
