"""Measure methods on data sets.

`sweep` and `evaluate` describe a study, and hand it to the `engine`, which `checks` it. The work
then passes through the folders in this order:

- `study` says which cells there are and which samples each one uses.
- `plan` finds what is stored and what cells share, and cuts the rest into tasks.
- `tasks` holds what the workers run.
- `metrics` turns what they keep into the field's figures.
- `result` lays the figures out as an `xarray.Dataset`.

`tuning` runs a plan of its own on folds of the training samples. `estimate` times a plan.
"""
