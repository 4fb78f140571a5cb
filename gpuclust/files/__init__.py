"""Users' files, as the arguments of `evaluate` and `sweep`."""
