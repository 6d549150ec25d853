"""The nine coding methods that the palmprint paper compares RSM with.

Each of `definitions` runs a bank of `filters` over the ROI (`filtering`), keeps a few planes of
32x32 bits, and names the way of `matching` that compares two such codes at their best shift.
"""
