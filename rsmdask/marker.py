"""The words by which rsmdask knows a figure or a page as its own, and so may replace it."""

MARKER = "Made by rsmdask"
