"""What the verbs return: frozen values with read-only arrays, which need no model to be used or stored."""
