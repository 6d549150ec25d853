"""What to measure: the axes, the images, and how each protocol splits them."""
