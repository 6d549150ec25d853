"""Where a user's code is imported from, so that no process goes on with an older copy of it."""

import contextlib
import importlib.util
import py_compile
import site
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rsmdask.runtime.graph import digest

_NEVER_RELOADED = {"rsmdask", "__main__", "__mp_main__"}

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
        files = [file for name in sorted(names) for file in files_of(folder, name)]
        return cls(folder, frozenset(names), _hash(files))

    @classmethod
    def of(cls, kind: type) -> "Home":
        """That of a class which is imported already."""
        if file := _file_of(kind.__module__):
            depth = kind.__module__.count(".") + (file.stem == "__init__")
            home = cls.at(file.parents[depth], kind.__module__.partition(".")[0])
        else:  # typed at a prompt
            home = cls.at(Path.cwd(), "__main__")
        _homes.setdefault(home.folder, home)
        return home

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


def files_of(folder: Path, name: str) -> list[Path]:
    """The source of the module or package ``name``, if it is in ``folder``."""
    files = [folder / f"{name}.py", *sorted((folder / name).rglob("*.py"))]
    return [file for file in files if file.is_file()]


def module_hash(kind: type) -> str | None:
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
