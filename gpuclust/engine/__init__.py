"""Decides which pairs of rows are needed, and runs them in blocks. Written once for both backends."""
