"""The same few operations on distances, in NumPy and in CUDA. They know nothing of indices."""
