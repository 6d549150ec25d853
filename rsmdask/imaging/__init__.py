"""Arrays in, arrays out: no Dask, no Zarr.

Image plumbing comes from scikit-image, whose submodules load on first use. A step that every sample
goes through works on whole stacks instead, and the tests compare it with scikit-image or SciPy.
"""
