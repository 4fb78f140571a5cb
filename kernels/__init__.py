"""CUDA C++ sources, installed as ``gpuclust.kernels``."""
