"""The parts of benchmark_operators.py."""
