"""A method with its options and preprocessing, as evaluations and galleries call it."""

import copy
import dataclasses
import inspect
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, Self

import cloudpickle
import numpy as np

from rsmdask.errors import InputError
from rsmdask.hashing import digest
from rsmdask.imaging.equalize import equalize
from rsmdask.methods.contract import Draw, Matcher, Method, NestedSearch
from rsmdask.methods.user_code import UserCode

EQUALIZE = "equalize"  # an option of every method: of its own, or else done before it


@dataclass(frozen=True, eq=False)
class MethodSpec:
    """What `load_method` gives. It can be sent to any worker.

    Call the method's steps through it: it equalises first where that was asked for, checks what
    comes back, and gives a user's method copies of whatever that may write to.

    Attributes
    ----------
    label
        The text that named it, or an object's ``name``.
    name
        That text without options, such as ``rsm`` or ``mine:Cells``. None for an object.
    """

    label: str
    name: str | None
    code: UserCode | None  # None for a built-in method
    _method: Method | bytes = field(repr=False)  # a user's travels pickled
    equalize_first: bool = False

    @cached_property
    def method(self) -> Method:
        if self.code and isinstance(self._method, bytes):
            return self.code.unpickle(self._method)
        assert isinstance(self._method, Method)
        return self._method

    @cached_property
    def options(self) -> dict[str, Any]:
        """The value of every option. With `name`, they make this spec again."""
        names = option_names(type(self.method))
        own = {name: getattr(self.method, name) for name in names if hasattr(self.method, name)}
        return {EQUALIZE: self.equalize_first} | own

    def with_options(self, changes: Mapping[str, Any]) -> Self:
        """The same method with other values for some of its options."""
        changes, method, first = dict(changes), self.method, self.equalize_first
        names = option_names(type(method))
        if EQUALIZE in changes and EQUALIZE not in names:
            first = true_or_false(EQUALIZE, changes.pop(EQUALIZE))
        if changes and dataclasses.is_dataclass(method):
            method = replace(method, **changes)  # type: ignore[type-var]
        elif changes:
            if lost := set(names) - self.options.keys() - changes.keys():
                raise InputError(
                    f"{self.label} cannot be made again with other options. "
                    f"Keep its argument {min(lost)} as self.{min(lost)}."
                )
            method = type(method)(**{name: (self.options | changes)[name] for name in names})
        return replace(self, _method=method, equalize_first=first)

    def key(self, ignoring: Collection[str] = ()) -> str:
        """A hash of all that decides the method's answers, but for some options."""
        if (ignoring := frozenset(ignoring)) not in self._keys:
            self._keys[ignoring] = self._key(ignoring)
        return self._keys[ignoring]

    @property
    def early_key(self) -> str:
        """A hash of all that decides `adapt`, `prepare` and `analyse`."""
        return self.key(ignoring=self.method.late_options)

    @cached_property
    def late(self) -> dict[str, Any]:
        """The value of each of the method's `late_options`."""
        return {name: self.options[name] for name in self.method.late_options}

    @staticmethod
    def stable(value: Any) -> Any:
        """An option's value as `digest` takes it."""
        return value if isinstance(value, int | float | str | None) else cloudpickle.dumps(value)

    @cached_property
    def _keys(self) -> dict[frozenset[str], str]:
        return {}

    def _key(self, ignoring: frozenset[str]) -> str:
        state = {name: value for name, value in vars(self.method).items() if name not in ignoring}
        if self.code:
            return digest(self.code.identity, cloudpickle.dumps(state), self.equalize_first)
        kind = type(self.method)
        return digest(kind.__qualname__, kind.version, state, self.equalize_first)

    @property
    def learns(self) -> bool:
        """Whether `fit` reads the training samples."""
        kind = type(self.method)
        return kind.fit is not Method.fit or kind.analyse is not Method.analyse

    @property
    def reads_images(self) -> bool:
        """Not if it has `inputs` of its own."""
        return type(self.method).inputs is Method.inputs

    @property
    def has_nested_search(self) -> bool:
        """Not if a subclass has changed the fit, which an inherited search knows nothing of."""
        owners = (vars(kind) for kind in type(self.method).__mro__)
        latest = next(own for own in owners if own.keys() & {"fit_search", "fit_analysed"})
        is_declared = type(self.method).fit_search is not Method.fit_search
        return self.method.fits_in_two_steps and is_declared and "fit_search" in latest

    def draw(self, seed: int, repeat: int) -> Draw:
        """Repeats in which nothing is random have the same one."""
        return Draw(seed, repeat if self.method.is_random else 0)

    def scoring_draw(self, draw: Draw) -> Draw:
        return draw if self.method.scores_are_random else Draw(draw.seed)

    def prepared_bytes(self, images: np.ndarray) -> int:
        """Roughly, of one image. Nothing is prepared to find out."""
        says = type(self.method).prepared_shape is not Method.prepared_shape
        return 4 * math.prod(self.method.prepared_shape(images) if says else images.shape[1:])

    def adapt(self, images: np.ndarray, seed: int) -> Self:
        return replace(self, _method=self.lend(self.method).adapt(self._input(images), seed))

    def prepare(self, images: np.ndarray) -> np.ndarray:
        prepared = np.asarray(self.method.prepare(self._input(images)))
        if prepared.shape[:1] != images.shape[:1]:
            raise InputError(
                f"{type(self.method).__name__}.prepare gave shape {prepared.shape} for "
                f"{len(images)} images. Give one row for each image."
            )
        return prepared

    def fit(self, prepared: np.ndarray, palms: np.ndarray, draw: Draw) -> Matcher:
        method = self.lend(self.method) if self.learns else self.method
        return self._checked(method.fit(self.lend(prepared), self.lend(palms), draw))

    def analyse(self, prepared: np.ndarray, palms: np.ndarray) -> Any:
        return self.lend(self.method).analyse(self.lend(prepared), self.lend(palms))

    def fit_analysed(self, analysis: Any, draw: Draw) -> Matcher:
        return self._checked(self.lend(self.method).fit_analysed(self.lend(analysis), draw))

    def fit_search(self, analysis: Any, draw: Draw) -> NestedSearch:
        return self.lend(self.method).fit_search(self.lend(analysis), draw)

    def lend(self, shared: Any) -> Any:
        """Something that other tasks use too, for the method to use."""
        if not self.code:
            return shared
        self.code.check()
        return copy.deepcopy(shared)

    def _input(self, images: np.ndarray) -> np.ndarray:
        return equalize(images) if self.equalize_first else self.lend(images)

    def _checked(self, matcher: Any) -> Matcher:
        if not isinstance(matcher, Matcher):
            name = type(self.method).__name__
            raise InputError(f"{name}.fit must return an rsmdask.Matcher, such as self.")
        return matcher

    def __reduce__(self) -> tuple[Any, ...]:
        """A user's method is unpickled only by a task, so a scheduler never imports it."""
        method = self._method
        if self.code and not isinstance(method, bytes):
            method = cloudpickle.dumps(method)
        return type(self), (self.label, self.name, self.code, method, self.equalize_first)


def option_names(kind: type) -> tuple[str, ...]:
    """The arguments that the class takes by name."""
    return _option_names(kind)


@cache
def _option_names(kind: Any) -> tuple[str, ...]:
    by_name = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return tuple(p.name for p in inspect.signature(kind).parameters.values() if p.kind in by_name)


def true_or_false(name: str, value: Any) -> bool:
    if not np.isscalar(value) or value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)
