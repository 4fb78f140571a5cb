"""The public functions, one file an index."""
