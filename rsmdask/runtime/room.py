"""The former name of `memory_budget`."""

from rsmdask.runtime.memory_budget import may_keep

__all__ = ["may_keep"]
