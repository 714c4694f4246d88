"""The stages of benchmark_cuda.py."""
