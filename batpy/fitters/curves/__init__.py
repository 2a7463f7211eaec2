"""What the fitters of a function `f(x, a, b, ...)` share: running it, integrating it, and showing the result."""
