"""The sampler for large networks: compiled sweeps of short moves that keep the linear equations."""
