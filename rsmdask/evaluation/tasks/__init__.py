"""What the workers run, and the `builder` that adds the steps that all runs share."""
