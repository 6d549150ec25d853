"""Embeddings and scores that another program has computed, read from a file."""
