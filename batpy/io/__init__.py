"""File formats, on arrays and `core` values."""
