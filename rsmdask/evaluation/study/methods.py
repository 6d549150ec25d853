"""The methods of a study, and which of their options vary."""

from collections.abc import Mapping, Sequence
from typing import Any

from rsmdask.evaluation.study.axes import Axes, is_axis
from rsmdask.methods.contract import Method
from rsmdask.methods.registry import check_options_are_used, load_methods, option_defaults
from rsmdask.methods.spec import MethodSpec


def options_that_vary(methods: Sequence[str | Method], options: Mapping[str, Any]) -> list[str]:
    defaults = option_defaults(methods)
    return [name for name, value in options.items() if is_axis(name, value, defaults.get(name))]


def load_with_axes(
    methods: Sequence[str | Method], options: Mapping[str, Any], axes: Axes
) -> list[MethodSpec]:
    """An option that varies keeps the method's own value, or if it has none takes the first."""
    defaults = option_defaults(methods)
    required = {name: values[0] for name, values in axes.items() if name not in defaults}
    specs = load_methods(methods, {**options, **required})
    check_options_are_used(axes, specs)
    return specs
