"""Users' methods: found in the current folder, sent to workers, and never run from old code."""

import contextlib
import copy
import importlib
import inspect
import pickle
import site
import sys
import threading
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from rsmdask.errors import ClusterError, InputError
from rsmdask.evaluation.recipes import Recipe
from rsmdask.evaluation.study import make_recipes
from rsmdask.methods.contract import Matcher, Method
from rsmdask.runtime.graph import digest

_NEVER_RELOADED = {"rsmdask", "__main__", "__mp_main__"}
_THIS_PROCESS = uuid.uuid4().hex

_lock = threading.Lock()
_imported: dict[str, str] = {}  # the signature of each folder's code, as this process has it


@dataclass(frozen=True)
class Home:
    """The folder that a user's code is imported from, and a hash of that code."""

    folder: str
    names: frozenset[str]  # of the modules and packages in it
    signature: str

    @classmethod
    def at(cls, folder: Path, package: str) -> "Home":
        """All code beside ``package`` counts, since it may import any; in site-packages, none."""
        names = {package}
        if str(folder) not in (*site.getsitepackages(), site.getusersitepackages()):
            names |= {file.stem for file in folder.glob("*.py")}
            names |= {file.parent.name for file in folder.glob("*/__init__.py")}
        names -= _NEVER_RELOADED
        files = [file for name in sorted(names) for file in _files_of(folder, name)]
        code = [np.frombuffer(file.read_bytes(), np.uint8) for file in files if file.is_file()]
        return cls(str(folder), frozenset(names), digest(code))

    @classmethod
    def of(cls, kind: type) -> "Home":
        module = sys.modules.get(kind.__module__)
        if not (file := getattr(module, "__file__", None)):  # typed at a prompt
            return cls.at(Path.cwd(), "__main__")
        depth = kind.__module__.count(".") + (Path(file).stem == "__init__")
        return cls.at(Path(file).resolve().parents[depth], kind.__module__.partition(".")[0])

    def enter(self) -> None:
        """Make this code importable here, and forget an older import of it."""
        with _lock:
            if self.folder not in sys.path:
                sys.path.append(self.folder)  # last, so that a user's random.py hides nothing
            if _imported.setdefault(self.folder, self.signature) != self.signature:
                _imported[self.folder] = self.signature
                for name, module in list(sys.modules.items()):
                    if name.partition(".")[0] in self.names:
                        self._forget(name, module)
            importlib.invalidate_caches()

    def _forget(self, name: str, module: Any) -> None:
        file = Path(getattr(module, "__file__", None) or "/").resolve()
        if file.is_relative_to(self.folder):
            del sys.modules[name]


@dataclass(frozen=True)
class OwnRecipe(Recipe):
    """A user's method. Its answers may follow anything, such as a file of weights, so its stored
    work is reused only if it has a `version` of its own, and its code and fields are unchanged."""

    home: Home = field(kw_only=True)
    identity: str = field(kw_only=True)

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
        parts = (self.home, self.identity, self.equalize_first, cloudpickle.dumps(self.method))
        return _received, (_THIS_PROCESS, *parts)


def load_recipes(methods: Sequence[str | Method], options: Mapping[str, Any]) -> dict[str, Recipe]:
    """As `make_recipes`, with ``module:Class`` also looked for in the current folder."""
    for name in methods:
        if isinstance(name, str) and ":" in name:
            package = name.partition(":")[0].partition(".")[0]
            if package.isidentifier() and any(map(Path.is_file, _files_of(Path.cwd(), package))):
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
    _imported.setdefault(home.folder, home.signature)
    identity = uuid.uuid4().hex
    if any("version" in vars(base) for base in kind.__mro__ if not _is_ours(base)):
        fields = {name: value for name, value in vars(method).items() if name not in recipe.sizes}
        with contextlib.suppress(OSError, TypeError):  # without source, an edit would not show
            state = np.frombuffer(cloudpickle.dumps((method.version, fields)), np.uint8)
            bases = [base for base in kind.__mro__[:-1] if not _is_ours(base)]
            sources = [inspect.getsource(sys.modules[base.__module__]) for base in bases]
            ours = [getattr(base, "version", 0) for base in kind.__mro__ if _is_ours(base)]
            identity = digest(kind.__qualname__, home.signature, sources, ours, state)
    return OwnRecipe(method, recipe.equalize_first, home=home, identity=identity)


def _received(sender: str, home: Home, identity: str, equalize: bool, method: bytes) -> OwnRecipe:
    if sender != _THIS_PROCESS:
        home.enter()
    try:
        return OwnRecipe(pickle.loads(method), equalize, home=home, identity=identity)
    except ModuleNotFoundError as error:
        raise ClusterError(
            f"A machine of the cluster cannot import {error.name}. "
            f"Install it on each one, or share the folder {home.folder}."
        ) from error


def _is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "rsmdask"


def _files_of(folder: Path, name: str) -> list[Path]:
    return [folder / f"{name}.py", *sorted((folder / name).rglob("*.py"))]
