"""Error rates, curves and their uncertainty, from what the tasks keep."""
