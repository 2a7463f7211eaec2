"""`BCModel`, the one place that turns it into a `Target`, and its verbs, one to a module."""
