"""Task graphs with readable keys that follow from what a task computes."""

import hashlib
import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from dask.task_spec import Task, TaskRef


def digest(*parts: Any) -> str:
    """A hash of numeric arrays, references to tasks and JSON values, the same in every process."""

    def describe(value: Any) -> Any:
        if isinstance(value, TaskRef):
            return value.key
        if isinstance(value, np.generic):
            return value.item()
        array = np.ascontiguousarray(value)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"{type(value).__name__} has no stable digest")
        return [array.dtype.str, array.shape, hashlib.sha256(array.data).hexdigest()]

    text = json.dumps(parts, default=describe, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass
class Graph:
    """Tasks by key. Pass what `add` returns to another task, and it receives the result."""

    tasks: dict[Any, Any] = field(default_factory=dict)

    def add(self, name: str, content: Any, function: Callable[..., Any], *args: Any) -> TaskRef:
        """Add ``function(*args)``, once for each ``content``.

        ``name`` shows on the dashboard: lower-case words, hyphens and no digits. ``content`` is
        all that decides the result, as `digest` takes it. None marks a task that is never reused.
        """
        key = f"{name}-{uuid.uuid4().hex if content is None else digest(content)}"
        if key not in self.tasks:
            self.tasks[key] = Task(key, function, *args)
        return TaskRef(key)
