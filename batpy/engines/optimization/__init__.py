"""Finding the highest point of a target, in the user's own coordinates."""
