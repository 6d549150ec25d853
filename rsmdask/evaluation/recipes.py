"""A method as tasks take it: with the preparation put before it, and named by its content."""

import copy
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rsmdask.checks import whole_number
from rsmdask.errors import InputError
from rsmdask.evaluation import own_code
from rsmdask.imaging.equalize import equalize
from rsmdask.methods.contract import Matcher, Method
from rsmdask.methods.registry import make_methods
from rsmdask.methods.rsm.method import SubspaceMethod
from rsmdask.methods.rsm.model import check_sizes
from rsmdask.runtime.graph import digest


@dataclass(frozen=True)
class Recipe:
    method: Method
    equalize_first: bool

    @property
    def sizes(self) -> dict[str, int]:
        """N, m and L in the RSM family, on which no preparation depends; otherwise nothing."""
        if not isinstance(self.method, SubspaceMethod):
            return {}
        return {"N": self.method.N, "m": self.method.m, "L": self.method.L}

    @cached_property
    def family(self) -> str:
        """A hash of all that decides the method's answers, but for its `sizes`."""
        kind = type(self.method)
        return digest(kind.__qualname__, kind.version, self._fields(), self.equalize_first)

    def sized(self, sizes: Mapping[str, int]) -> Any:
        """The method with these `sizes`."""
        return replace(self.method, **sizes) if sizes else self.method  # type: ignore[type-var]

    def check(self, blank: np.ndarray, sizes: Mapping[str, int]) -> tuple[int, ...]:
        """Refuse `sizes` that images like ``blank`` cannot have; give their prepared shape."""
        shape = self.method.prepared_shape(blank)
        check_sizes(shape, **sizes)
        return shape

    def adapt(self, images: np.ndarray, seed: int) -> "Recipe":
        return replace(self, method=self.lend(self.method).adapt(self._input(images), seed))

    def prepare(self, images: np.ndarray) -> np.ndarray:
        prepared = np.asarray(self.method.prepare(self._input(images)))
        if prepared.shape[:1] != images.shape[:1]:
            raise InputError(
                f"{type(self.method).__name__}.prepare gave shape {prepared.shape} for "
                f"{len(images)} images. Give one row for each image."
            )
        return prepared

    def lend(self, shared: Any) -> Any:
        """Something that other tasks use too, for the method to use."""
        return shared

    def _input(self, images: np.ndarray) -> np.ndarray:
        return equalize(images) if self.equalize_first else self.lend(images)

    def _fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self.method).items() if name not in self.sizes}


@dataclass(frozen=True)
class OwnRecipe(Recipe):
    """A user's method. It may write to itself and to its arguments, so it gets copies of both.

    Its answers may follow anything, such as a file of weights. So its stored work is reused only
    if it has a `version` of its own, and its code and fields are unchanged.
    """

    origin: own_code.Origin
    identity: str

    @cached_property
    def family(self) -> str:
        return digest(self.identity, self.equalize_first)

    def sized(self, sizes: Mapping[str, int]) -> Any:
        method = super().sized(sizes)
        return method if type(method).fit is Method.fit else self.lend(method)

    def lend(self, shared: Any) -> Any:
        return copy.deepcopy(shared)

    def __reduce__(self) -> tuple[Any, ...]:
        parcel = own_code.Parcel(self.method, self.origin)
        return OwnRecipe, (parcel, self.equalize_first, self.origin, self.identity)


def load_recipes(methods: Sequence[str | Method], options: Mapping[str, Any]) -> dict[str, Recipe]:
    """By label. ``equalize`` goes to the methods that have that field, and before the others."""
    if options.get("size") is not None:
        whole_number("size", options["size"])
    for name in methods:
        own_code.look_in_current_folder(name)
    try:
        made = make_methods(methods, options)
    except (SyntaxError, TypeError) as error:
        raise InputError(f"Cannot make the method: {error}.") from error
    equalizing = bool(options.get("equalize"))
    return {
        label: _vetted(label, Recipe(method, equalizing and not hasattr(method, "equalize")))
        for label, method in made.items()
    }


def _vetted(label: str, recipe: Recipe) -> Recipe:
    method, kind = recipe.method, type(recipe.method)
    if kind.fit is Method.fit and not (method.fits_in_two_steps or isinstance(method, Matcher)):
        raise InputError(f"{label} cannot score. Give it `fit`, or subclass rsmdask.Matcher too.")
    if own_code.is_ours(kind):
        return recipe
    own_code.check_sendable(label, method)
    origin = own_code.Origin.of(kind)
    identity = own_code.lasting_identity(kind, recipe._fields(), origin.home) or uuid.uuid4().hex
    return OwnRecipe(method, recipe.equalize_first, origin, identity)
