"""The seven methods on whole images that the palmprint paper compares RSM with.

`vectors` and `matrices` learn a `projection` and take the nearest sample in it. `regression`
asks which palm's samples rebuild the probe best, for SRC through a `lasso`.
"""
