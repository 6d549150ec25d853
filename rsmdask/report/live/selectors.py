"""What a reader can choose on the live page. The choices travel in its address."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import xarray as xr

from rsmdask.report import reading
from rsmdask.report.measures import MEASURES
from rsmdask.report.summary import measures_of
from rsmdask.report.sweep_plots import varying_axes
from rsmdask.report.text import value_text

_MOST_CHOICES = 300


@dataclass(frozen=True)
class Selector:
    name: str
    label: str
    choices: dict[str, str]  # their texts, by their values; "" is the default
    chosen: str

    @classmethod
    def of(
        cls, name: str, label: str, choices: dict[str, str], query: Mapping[str, str]
    ) -> "Selector":
        return cls(name, label, choices, query[name] if query.get(name) in choices else "")


def selectors_of(result: xr.Dataset, query: Mapping[str, str]) -> list[Selector]:
    def along(axis: str, default: str) -> Selector:
        values = list(enumerate(result[axis].values.tolist()))
        step = -(-len(values) // _MOST_CHOICES)
        choices = {str(at): value_text(value) for at, value in values[::step]}
        return Selector.of(f"at.{axis}", axis, {"": default} | choices, query)

    found = [along(axis, "all") for axis in reading.split_axes(result) if result.sizes[axis] > 1]
    if reading.kind_of(result) != "sweep":
        return found
    varying, (first, *others) = varying_axes(result), measures_of(result)
    if others:
        titles = {"": MEASURES[first].title} | {name: MEASURES[name].title for name in others}
        found.append(Selector.of("measure", "measure", titles, query))
    if len(varying) > 2:
        for name, label, default in zip("xy", ("map across", "map up"), varying, strict=False):
            choices = {"" if axis == default else axis: axis for axis in varying}
            found.append(Selector.of(name, label, choices, query))
    return found + [along(axis, "auto") for axis in varying if len(varying) > 1]


def chosen_view(result: xr.Dataset, selectors: list[Selector]) -> tuple[xr.Dataset, dict[str, Any]]:
    """The part of the result to show, and the keywords of `sections_of`."""
    chosen = {each.name: each.chosen for each in selectors if each.chosen}
    at = {name[3:]: int(value) for name, value in chosen.items() if name.startswith("at.")}
    part = result.isel({axis: [at.pop(axis)] for axis in reading.split_axes(result) if axis in at})
    if reading.kind_of(result) != "sweep":
        return part, {}
    across = [each.choices[each.chosen] for each in selectors if each.name in ("x", "y")]
    measure = chosen.get("measure", measures_of(result)[0])
    return part, {"held": at, "across": across, "measures": [measure]}
