"""A user's method: found in its folder, sent to workers, and never run from older code."""

import contextlib
import importlib.util
import inspect
import os
import pickle
import py_compile
import site
import sys
import threading
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from rsmdask.errors import ClusterError, InputError
from rsmdask.methods.contract import Matcher, Method
from rsmdask.runtime.graph import digest

_NEVER_RELOADED = {"rsmdask", "__main__", "__mp_main__"}
_IMPORT = uuid.uuid4().hex

_lock = threading.Lock()
_homes: dict[Path, "Home"] = {}  # as this process imported them
_added_to_path: set[Path] = set()


@dataclass(frozen=True)
class Home:
    """A folder, the names of the modules and packages in it, and a hash of their code."""

    folder: Path
    names: frozenset[str]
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
        return cls(folder, frozenset(names), _hash(files))

    def enter(self) -> None:
        """Make this code importable, and forget older code of the same folder or names."""
        with _lock:
            for other in list(_homes.values()):
                clashes = any(name in sys.modules for name in other.names & self.names)
                if other != self and (clashes or other.folder == self.folder):
                    other._leave()
            _homes[self.folder] = self
            if str(self.folder) not in sys.path:
                sys.path.append(str(self.folder))  # last, so that a user's random.py hides nothing
                _added_to_path.add(self.folder)
            importlib.invalidate_caches()

    def _leave(self) -> None:
        del _homes[self.folder]
        if self.folder in _added_to_path:
            sys.path[:] = [entry for entry in sys.path if entry != str(self.folder)]
        for name in [name for name in list(sys.modules) if name.partition(".")[0] in self.names]:
            if (file := _file_of(name)) and file.is_relative_to(self.folder):
                _refresh_bytecode(file)
                del sys.modules[name]


@dataclass(frozen=True)
class Origin:
    """Where a class was imported from, and a hash of its file."""

    home: Home
    source: str | None

    @classmethod
    def of(cls, kind: type) -> "Origin":
        if file := _file_of(kind.__module__):
            depth = kind.__module__.count(".") + (file.stem == "__init__")
            home = Home.at(file.parents[depth], kind.__module__.partition(".")[0])
        else:  # typed at a prompt
            home = Home.at(Path.cwd(), "__main__")
        _homes.setdefault(home.folder, home)
        return cls(home, _module_hash(kind))


@dataclass(frozen=True)
class Parcel:
    """Unpickles to its method, once that method's module can be imported."""

    method: Method
    origin: Origin

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (_this_process(), cloudpickle.dumps(self.method), self.origin)


def is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "rsmdask"


def look_in_current_folder(method: str | Method) -> None:
    """If it is given as ``module:Class``, and that module is here."""
    if isinstance(method, str) and ":" in method:
        package = method.partition(":")[0].partition(".")[0]
        if package.isidentifier() and _files_of(Path.cwd(), package):
            Home.at(Path.cwd(), package).enter()


def check_sendable(label: str, method: Method) -> None:
    try:
        cloudpickle.dumps(method)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"{label} cannot be sent to a worker: {error}. "
            "Load that in a function with functools.cache, not in the object."
        ) from error


def lasting_identity(kind: type, fields: dict[str, Any], home: Home) -> str | None:
    """None without a `version` of the user's, or without the source in which an edit would show."""
    classes = [base for base in kind.__mro__ if issubclass(base, Method | Matcher)]
    theirs = [base for base in classes if not is_ours(base)]
    if not any("version" in vars(base) for base in theirs):
        return None
    try:
        sources = [inspect.getsource(sys.modules[base.__module__]) for base in theirs]
    except (KeyError, OSError, TypeError):
        return None
    versions = [getattr(base, "version", None) for base in classes]
    state = np.frombuffer(cloudpickle.dumps((versions, fields)), np.uint8)
    return digest(kind.__qualname__, home.signature, sources, state)


def _unpacked(sender: str, pickled: bytes, origin: Origin) -> Method:
    if sender == _this_process():
        return pickle.loads(pickled)
    origin.home.enter()
    cure = f"Install the same code on each one, or share the folder {origin.home.folder}."
    try:
        method = pickle.loads(pickled)
    except ModuleNotFoundError as error:
        raise ClusterError(f"A machine of the cluster has no {error.name}. {cure}") from error
    if origin.source and _module_hash(type(method)) not in (origin.source, None):
        raise ClusterError(f"A machine of the cluster has another {method.__module__}. {cure}")
    return method


def _this_process() -> str:
    """Workers that are forks of one process share its imports."""
    return f"{_IMPORT}-{os.getpid()}"


def _files_of(folder: Path, name: str) -> list[Path]:
    """The source of the module or package ``name``, if it is in ``folder``."""
    files = [folder / f"{name}.py", *sorted((folder / name).rglob("*.py"))]
    return [file for file in files if file.is_file()]


def _module_hash(kind: type) -> str | None:
    """Of the file that defines the class. A script's classes travel whole, and have none."""
    file = _file_of(kind.__module__)
    return _hash([file]) if file and file.is_file() and kind.__module__ != "__main__" else None


def _refresh_bytecode(file: Path) -> None:
    """Python would take it for current after an edit that kept the file's size and second."""
    if file.suffix == ".py" and Path(importlib.util.cache_from_source(str(file))).exists():
        by_hash = py_compile.PycInvalidationMode.CHECKED_HASH
        with contextlib.suppress(OSError):
            py_compile.compile(str(file), invalidation_mode=by_hash, quiet=2)


def _file_of(module: str) -> Path | None:
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).absolute() if file else None


def _hash(files: list[Path]) -> str:
    return digest([np.frombuffer(file.read_bytes(), np.uint8) for file in files])
