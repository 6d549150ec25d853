"""Task graphs, clusters and progress: the one place that imports distributed.

A `graph` runs through `execution`, on threads or on a `remote` client. For a command, `clusters`
starts or joins what the `settings` describe. A `launcher` keeps `slurm` jobs or `ssh` sessions
running, and each of those runs `worker`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
