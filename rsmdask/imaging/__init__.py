"""Arrays in, arrays out: no Dask, no Zarr.

Image plumbing comes from scikit-image, whose submodules load on first use. A step that every sample
goes through has a compiled kernel instead, which the tests compare with scikit-image or SciPy.
"""
