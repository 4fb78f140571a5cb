"""Benchmarks and the GPU check. Run each as ``python -m bench.NAME`` from the top of the checkout."""
