"""The rows of `scripts/benchmark.py`: a module for each kind of feature."""
