"""`sweep` and `evaluate`, as Dask graphs.

Both make a `study` of a data set's `inputs`: `protocols` split them into `trials`, methods become
`recipes`, and a `ledger` keeps the finished work.

`sweep` cuts its grid into tasks by `planning`, and runs them through `subspaces`. `evaluate`, after
any `tuning`, makes `runs` whose `outcomes` fill a `table` with `metrics` and their `uncertainty`.
"""
