"""A user's method: found in its folder, sent to workers, and never run from stale code or weights.

Every run empties the `functools` caches of the user's modules. If one of their files has changed
since it was loaded, the calling process imports them afresh. A worker refuses instead, since other
runs may be using its modules.
"""

import ast
import contextlib
import hashlib
import importlib.util
import os
import pickle
import site
import sys
import sysconfig
import threading
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

import cloudpickle

from rsmdask.errors import ClusterError, InputError
from rsmdask.hashing import digest
from rsmdask.methods.contract import Matcher, Method

_SCRIPTS = {"__main__", "__mp_main__"}  # their classes travel whole
_NOT_THE_USERS = ("rsmdask.", "numba.", "importlib._bootstrap", "linecache")  # who else reads files
_IMPORT = uuid.uuid4().hex

_lock = threading.RLock()
_loaded: dict[str, tuple[Any, str | None]] = {}  # each module's spec, and its hash when first seen
_watched: set[str] = set()  # modules
_reads: dict[str, tuple[Any, dict[CodeType, str]]] = {}  # a file's state, and its readers' modules
_checked_runs: set[str] = set()


@dataclass(frozen=True, eq=False)
class UserCode:
    """The modules that a user's method needs in one run, as the calling process has them."""

    folder: str  # from which the class's module is imported
    sources: dict[str, str | None]  # each module's hash
    identity: str  # of its stored work
    run: str
    caller: str

    @classmethod
    def of(cls, label: str, method: Method) -> "UserCode":
        """Its work is reused only with a `version` of the user's, and source that shows an edit."""
        try:
            cloudpickle.dumps(method)
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(
                f"{label} cannot be sent to a worker: {error}. "
                "Load that in a function with functools.cache, not in the object."
            ) from error
        kind, run = type(method), uuid.uuid4().hex
        classes = [base for base in kind.__mro__ if issubclass(base, Method | Matcher)]
        theirs = [base for base in classes if not is_built_in(base)]
        files = _imported_files({base.__module__ for base in theirs})
        folder = _root_folder(kind.__module__)
        _watch(files)
        _empty_caches(files)

        identity = run
        has_source = all(_file_of(base.__module__) for base in theirs)
        if has_source and any("version" in vars(base) for base in theirs) and not _stale(files):
            beside = [] if _is_library(folder) else sorted(folder.glob("*.py"))
            code = sorted({str(_hash(file)) for file in [*files.values(), *beside]})
            versions = [repr(getattr(base, "version", None)) for base in classes]
            identity = digest(kind.__qualname__, versions, code)
        sources = {name: _hash_as_loaded(name) or _hash(files[name]) for name in files}
        return cls(str(folder), sources, identity, run, _this_process())

    def unpickle(self, pickled: bytes) -> Method:
        try:
            method = pickle.loads(pickled)
        except ModuleNotFoundError as error:
            raise ClusterError(f"A worker has no {error.name}. {self._cure}") from error
        except AttributeError:
            self.check()  # an older module may lack the class
            raise
        self.check()
        return method

    def check(self) -> None:
        """On a worker, once in each run: refuse to run other code or weights than the caller's."""
        with _lock:
            if self.run in _checked_runs or self.caller == _this_process():
                return
            modules = [name for name in self.sources if name not in _SCRIPTS]
            if changed := _stale(modules):
                raise ClusterError(
                    f"{changed} has changed since a worker loaded it. "
                    "Restart the workers, as client.restart() does."
                )
            for name in modules:
                if _hash_as_loaded(name) not in (self.sources[name], None):
                    raise ClusterError(f"A worker has another {name}. {self._cure}")
            _empty_caches(modules)
            _checked_runs.add(self.run)

    @property
    def _cure(self) -> str:
        return f"Share the folder {self.folder} or install the same code, and restart the workers."

    def __setstate__(self, state: dict[str, Any]) -> None:
        """On arrival, so that the user's matchers can be unpickled after it."""
        vars(self).update(state)
        if self.caller != _this_process():
            _add_to_path(self.folder)
            _watch(self.sources)


def is_built_in(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "rsmdask"


def import_current(name: str) -> ModuleType:
    """The module as its files now are, from the installed packages or else the current folder."""
    here, package = Path.cwd(), name.partition(".")[0]
    with _lock:
        if any(path.exists() for path in (here / package, here / f"{package}.py")):
            _add_to_path(str(here))
        importlib.invalidate_caches()
        if name in sys.modules and name not in _SCRIPTS:
            modules = list(_imported_files({name}))
            has_moved = str(_root_folder(name)) in _added_folders[1:] and _is_in(here, package)
            if has_moved or _stale(modules):
                _forget([module for module in modules if not _is_library(_root_folder(module))])
        _watch([name])
        module = importlib.import_module(name)
        _watch(_imported_files({name}))
        return module


_added_folders: list[str] = []  # the latest first


def _add_to_path(folder: str) -> None:
    """After the installed packages, so that a user's random.py hides nothing."""
    with _lock:
        others = [entry for entry in sys.path if entry not in _added_folders]
        if folder not in others:
            _added_folders[:] = dict.fromkeys([folder, *_added_folders])
            sys.path[:] = [*others, *_added_folders]


def _is_in(folder: Path, package: str) -> bool:
    return (folder / f"{package}.py").is_file() or (folder / package).is_dir()


def _forget(modules: list[str]) -> None:
    for name in modules:
        if cached := getattr(sys.modules.pop(name, None), "__cached__", None):
            with contextlib.suppress(OSError):
                Path(cached).unlink()  # Python would miss an edit that kept the size and the second
    for path, (_, readers) in list(_reads.items()):
        if set(readers.values()) <= set(modules):
            del _reads[path]


def _imported_files(modules: set[str]) -> dict[str, Path]:
    """These modules, and the user's others that they import, even inside a function."""
    files: dict[str, Path] = {}
    waiting, seen = list(modules), set(modules)
    while waiting:
        name = waiting.pop()
        file = _file_of(name) or _unimported_file(name)
        if name in modules or (file and not _is_library(file) and not name.startswith("rsmdask.")):
            files |= {name: file} if file else {}
            fresh = set(_imports(name, file)) - seen - {"rsmdask"}
            waiting += fresh
            seen |= fresh
    return files


def _imports(module: str, file: Path | None) -> Iterator[str]:
    """Every name that may be a module which this one imports, with the packages above it."""
    names = [module]
    if file is None:  # typed at a prompt
        for value in list(vars(sys.modules.get(module, ModuleType)).values()):
            is_module = isinstance(value, ModuleType)
            names.append(str(getattr(value, "__name__" if is_module else "__module__", module)))
    else:
        package = module if file.stem == "__init__" else module.rpartition(".")[0]
        with contextlib.suppress(OSError, SyntaxError, ValueError, ImportError):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import):
                    names += [alias.name for alias in node.names]
                elif isinstance(node, ast.ImportFrom):
                    base = importlib.util.resolve_name(
                        "." * node.level + (node.module or ""), package
                    )
                    names += [f"{base}.{alias.name}" for alias in node.names]
    for parts in (name.split(".") for name in names):
        yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))


def _file_of(module: str) -> Path | None:
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).absolute() if isinstance(file, str) and Path(file).is_file() else None


def _unimported_file(module: str) -> Path | None:
    """Where an import would find it. Looking runs none of the user's code."""
    bases = (Path(folder, *module.split(".")).absolute() for folder in sys.path)
    guesses = (file for base in bases for file in (base / "__init__.py", Path(f"{base}.py")))
    return None if module in sys.modules else next(filter(os.path.isfile, guesses), None)


def _root_folder(module: str) -> Path:
    if file := _file_of(module):
        return file.parents[module.count(".") + (file.stem == "__init__")]
    return Path.cwd()


def _is_library(path: Path) -> bool:
    folders = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    return any(map(path.is_relative_to, folders))


def _stale(modules: Iterable[str]) -> str | None:
    """A file that has changed since these modules were loaded from it, or kept what it held."""
    modules = set(modules) - _SCRIPTS
    for name in modules:
        if (file := _file_of(name)) and _hash_as_loaded(name) != _hash(file):
            return str(file)
    emptied = {getattr(function.__wrapped__, "__code__", None) for function in _caches(modules)}
    for path, (state, readers) in list(_reads.items()):
        is_kept = modules & set(readers.values()) and not emptied & readers.keys()
        if is_kept and _state(path) != state:
            return path
    return None


def _hash_as_loaded(name: str) -> str | None:
    """A module that the user has reloaded has a new spec."""
    if not (file := _file_of(name)):
        return None
    spec = sys.modules[name].__spec__
    if name not in _loaded or _loaded[name][0] is not spec:
        _loaded[name] = spec, _hash(file)
    return _loaded[name][1]


def _caches(modules: Iterable[str]) -> Iterator[Any]:
    """The cached functions that these modules and their classes define."""
    for name in modules:
        values = list(vars(sys.modules.get(name, ModuleType)).values())
        members = [m for kind in values if isinstance(kind, type) for m in vars(kind).values()]
        for value in values + members:
            function = value.__func__ if isinstance(value, staticmethod | classmethod) else value
            if hasattr(type(function), "cache_clear") and function.__module__ == name:
                yield function


def _empty_caches(modules: Iterable[str]) -> None:
    for function in _caches(modules):
        function.cache_clear()


def _watch(modules: Iterable[str]) -> None:
    """Note from now on which files these modules read."""
    _install_hook()
    for name in set(modules) - _SCRIPTS:
        _watched.add(name)
        _hash_as_loaded(name)


@cache
def _install_hook() -> None:
    sys.addaudithook(_note_read)


def _note_read(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int) or arguments[2] & (os.O_WRONLY | os.O_RDWR):
        return
    readers: dict[CodeType, str] = {}
    frame: FrameType | None = sys._getframe().f_back
    while frame and not (module := str(frame.f_globals.get("__name__"))).startswith(_NOT_THE_USERS):
        if module in _watched or frame.f_code.co_name == "<module>":
            readers[frame.f_code] = module
        frame = frame.f_back
    path = str(Path(os.fsdecode(arguments[0])).absolute())
    if readers and not path.startswith(("/proc/", "/sys/", "/dev/")):
        _reads.setdefault(path, (_state(path), readers))


def _state(path: str) -> tuple[int, ...] | None:
    try:
        found = Path(path).stat()
    except (OSError, ValueError):
        return None
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _hash(file: Path) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None


def _this_process() -> str:
    """Workers that are forks of one process share its imports."""
    return f"{_IMPORT}-{os.getpid()}"
