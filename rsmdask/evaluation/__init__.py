"""Protocols, and the sweep and evaluate graphs."""
