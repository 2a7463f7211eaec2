"""One constrained fit for many events at once."""
