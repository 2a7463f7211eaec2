"""Models that other programs describe."""
