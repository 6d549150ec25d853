"""The identification methods: no Dask, no Zarr."""
