"""Users' methods: found in the current folder, sent to workers, and never run from old code."""

import copy
import inspect
import os
import pickle
import sys
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from rsmdask.errors import ClusterError, InputError
from rsmdask.evaluation.own_code import Home, files_of, module_hash
from rsmdask.evaluation.recipes import Recipe
from rsmdask.evaluation.study import make_recipes
from rsmdask.methods.contract import Matcher, Method
from rsmdask.runtime.graph import digest

_IMPORT = uuid.uuid4().hex


@dataclass(frozen=True)
class OwnRecipe(Recipe):
    """A user's method. Its answers may follow anything, such as a file of weights, so its stored
    work is reused only if it has a `version` of its own, and its code and fields are unchanged."""

    equalize_first: bool = field()  # without the default, so that more fields may follow
    home: Home
    source: str | None
    identity: str

    @cached_property
    def family(self) -> str:
        return digest(self.identity, self.equalize_first)

    def prepare(self, images: np.ndarray) -> np.ndarray:
        prepared = super().prepare(images)
        if prepared.shape[:1] != images.shape[:1]:
            raise InputError(
                f"{type(self.method).__name__}.prepare gave shape {prepared.shape} for "
                f"{len(images)} images. Give one row for each image."
            )
        return prepared

    def adapt(self, images: np.ndarray, seed: int) -> Recipe:
        return Recipe.adapt(copy.deepcopy(self), images, seed)

    def sized(self, sizes: Mapping[str, int]) -> Any:
        """A copy if it learns, since splits are fitted side by side and `fit` may write to self."""
        method = super().sized(sizes)
        return method if type(method).fit is Method.fit else copy.deepcopy(method)

    def _input(self, images: np.ndarray) -> np.ndarray:
        return super()._input(images.copy())

    def __reduce__(self) -> tuple[Any, ...]:
        """The method is unpickled only once its module can be imported."""
        others = (self.equalize_first, self.home, self.source, self.identity)
        return _received, (_this_process(), cloudpickle.dumps(self.method), *others)


def load_recipes(methods: Sequence[str | Method], options: Mapping[str, Any]) -> dict[str, Recipe]:
    """As `make_recipes`, with ``module:Class`` also looked for in the current folder."""
    for name in methods:
        if isinstance(name, str) and ":" in name:
            package = name.partition(":")[0].partition(".")[0]
            if package.isidentifier() and files_of(Path.cwd(), package):
                Home.at(Path.cwd(), package).enter()
    try:
        recipes = make_recipes(methods, options)
    except (SyntaxError, TypeError) as error:
        raise InputError(f"Cannot make the method: {error}.") from error
    return {label: _vetted(label, recipe) for label, recipe in recipes.items()}


def lent(recipe: Recipe, array: np.ndarray) -> np.ndarray:
    """Tasks share their inputs, so a user's method, which may write to them, gets a copy."""
    return copy.deepcopy(array) if isinstance(recipe, OwnRecipe) else array


def _vetted(label: str, recipe: Recipe) -> Recipe:
    method, kind = recipe.method, type(recipe.method)
    if _is_ours(kind):
        return recipe
    if kind.fit is Method.fit and not isinstance(method, Matcher):
        raise InputError(f"{label} cannot score. Give it `fit`, or subclass rsmdask.Matcher too.")
    try:
        cloudpickle.dumps(method)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"{label} cannot be sent to a worker: {error}. "
            "Load that in a function with functools.cache, not in the object."
        ) from error
    home = Home.of(kind)
    identity = _lasting_identity(recipe, home) or uuid.uuid4().hex
    return OwnRecipe(method, recipe.equalize_first, home, module_hash(kind), identity)


def _lasting_identity(recipe: Recipe, home: Home) -> str | None:
    """None without a `version` of the user's, or without the source in which an edit would show."""
    method = recipe.method
    classes = [base for base in type(method).__mro__ if issubclass(base, Method | Matcher)]
    theirs = [base for base in classes if not _is_ours(base)]
    if not any("version" in vars(base) for base in theirs):
        return None
    try:
        sources = [inspect.getsource(sys.modules[base.__module__]) for base in theirs]
    except (KeyError, OSError, TypeError):
        return None
    versions = [getattr(base, "version", None) for base in classes]
    fields = {name: value for name, value in vars(method).items() if name not in recipe.sizes}
    state = np.frombuffer(cloudpickle.dumps((versions, fields)), np.uint8)
    return digest(type(method).__qualname__, home.signature, sources, state)


def _received(
    sender: str, pickled: bytes, equalize_first: bool, home: Home, source: str | None, identity: str
) -> OwnRecipe:
    if sender == _this_process():
        return OwnRecipe(pickle.loads(pickled), equalize_first, home, source, identity)
    home.enter()
    cure = f"Install the same code on each one, or share the folder {home.folder}."
    try:
        method = pickle.loads(pickled)
    except ModuleNotFoundError as error:
        raise ClusterError(f"A machine of the cluster has no {error.name}. {cure}") from error
    if source and module_hash(type(method)) not in (source, None):
        raise ClusterError(f"A machine of the cluster has another {method.__module__}. {cure}")
    return OwnRecipe(method, equalize_first, home, source, identity)


def _this_process() -> str:
    """Workers that are forks of one process share its imports."""
    return f"{_IMPORT}-{os.getpid()}"


def _is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "rsmdask"
