"""Task graphs, clusters and progress: the one place that imports distributed.

A `graph` runs through `execution`, on threads or on a `remote` client. For a command, `clusters`
starts or joins what the `settings` describe; a `fleet` keeps its `slurm` or `ssh` workers running.
"""
