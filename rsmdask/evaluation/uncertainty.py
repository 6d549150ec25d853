"""An old name, until reports have switched to `metrics.uncertainty`."""

from rsmdask.evaluation.metrics.uncertainty import holm

__all__ = ["holm"]
