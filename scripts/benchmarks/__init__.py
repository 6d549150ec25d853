"""The rows of `scripts/benchmark.py`. Each module lists its features in FEATURES."""
