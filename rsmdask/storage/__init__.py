"""Checked, versioned, atomically published Zarr stores: the one place that writes."""
