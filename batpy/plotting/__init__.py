"""Drawing with matplotlib, on arrays and `core` values."""
