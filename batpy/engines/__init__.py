"""The algorithms. They take a `Target` and arrays, and return arrays: no names, files or printing."""
