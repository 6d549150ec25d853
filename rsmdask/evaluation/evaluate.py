"""Several methods on the same splits."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import xarray as xr

from rsmdask.errors import InputError
from rsmdask.evaluation.engine import Engine
from rsmdask.evaluation.result.variables import BY_CELL
from rsmdask.evaluation.study.axes import PAPER_SIZES, Axes, axis_values, is_several
from rsmdask.evaluation.study.methods import load_with_axes, options_that_vary
from rsmdask.evaluation.study.study import Study, split_options
from rsmdask.methods.contract import Method
from rsmdask.methods.notation import split_list
from rsmdask.methods.registry import option_defaults
from rsmdask.storage.location import PathLike


def evaluate(
    dataset: xr.Dataset | Mapping[str, xr.Dataset],
    methods: str | Method | Sequence[str | Method] = "rsm",
    *,
    N: int | None = None,
    m: int | None = None,
    L: int | None = None,
    train: int | str | Iterable[int | str] | None = None,
    repeats: int = 10,
    seed: int = 0,
    band: str | Sequence[str] | None = None,
    probe_band: str | Sequence[str] | None = None,
    size: int | None = None,
    equalize: bool | None = None,
    protocol: str | None = None,
    drop_short: bool = False,
    tune: bool | Mapping[str, Iterable[Any]] = False,
    fuse: bool = False,
    fit_on: xr.Dataset | Mapping[str, xr.Dataset] | None = None,
    keep_scores: bool = False,
    out: PathLike | None = None,
    **options: Any,
) -> xr.Dataset:
    """Compare methods on the same splits, with all of the field's figures and each probe's outcome.

    Parameters
    ----------
    dataset
        A data set. Several, by name, add the dimension ``dataset``.
    methods
        One or several. Each is a name such as ``"compcode"`` or ``"mine:Cells"``, or an
        `rsmdask.Method`. A name may carry options, as in ``"rsm(N=4)"``, which is then its label.
    N, m, L
        The columns in a subspace, the 2DLDA directions, and the number of subspaces, in the RSM
        family. They default to each method's own: 8, 10 and 500 for ``rsm``.
    train
        How many samples of each palm are enrolled: one number or several. ``"all"`` enrols a whole
        capture session or train list. The default is 2, or ``"all"`` for a fixed split.
    repeats
        The number of random draws. Where nothing is random, one run serves them all.
    seed
        The same seed gives the same result.
    band
        The bands to enrol, each by itself. The default is all.
    probe_band
        The bands to probe each enrolled band with, as an axis. The default is the same band.
    size
        The side to which the methods that have this option shrink each ROI.
    equalize
        Whether to equalise each ROI's histogram first.
    protocol
        ``"first"``, ``"session"``, ``"random"``, ``"unseen"``, ``"given"`` or ``"all-pairs"``. The
        default is ``"given"`` for a data set with a fixed split, and ``"first"`` for any other.
    drop_short
        Whether to leave out palms with too few samples to enrol, which are otherwise an error.
    tune
        Whether to choose options on the training samples. It chooses among the values of each
        option that is given as a list, or else a method's N and m. It may itself hold those lists,
        as in ``{"shift": [0, 1, 2]}``.
    fuse
        Whether to make one decision from all bands.
    fit_on
        Another data set to learn from. Several, by name, add the dimension ``fit_on``.
    keep_scores
        Whether to keep every (probe, palm) score of the first repeat, for export.
    out
        A folder or an ``s3://`` URL for the result. Work is stored there as it finishes, and work
        that is already there is reused.
    **options
        Other options, each of which goes to the methods that have it. Also the changes to probes,
        as for `sweep`, of which a list makes an axis.

    Returns
    -------
    ``accuracy``, ``eer`` and the other figures over (method, band, train, repeat), with each
    probe's prediction along ``sample``.

    Examples
    --------
    >>> import rsmdask
    >>> dataset = rsmdask.synth(palms=12, samples=4, size=32)
    >>> table = rsmdask.evaluate(dataset, ["rsm(N=4)", "rsm(N=8)", "pca"], L=20, repeats=2)
    >>> table.predicted.dims
    ('method', 'band', 'train', 'repeat', 'sample')
    >>> table.method.values.tolist()
    ['rsm(N=4)', 'rsm(N=8)', 'pca']
    """
    splitting, options = split_options(
        {"N": N, "m": m, "L": L, "size": size, "equalize": equalize} | options,
        protocol=protocol,
        train=train,
        repeats=repeats,
        seed=seed,
        drop_short=drop_short,
        band=band,
        probe_band=probe_band,
        fit_on=fit_on,
        fuse=fuse,
    )
    wanted = _listed(methods)
    fixed, axes = _tuning_axes(wanted, options, tune)
    specs = load_with_axes(wanted, fixed, axes or {})
    keywords = {
        "methods": [spec.label for spec in specs],
        "tune": axes or axes is not None,
        "fuse": bool(fuse),
        "keep_scores": bool(keep_scores),
    }
    variables = [*BY_CELL, *["scores"] * bool(keep_scores)]
    study = Study("evaluation", dataset, splitting, specs, fixed, variables, keywords, {}, axes)
    return Engine(study, out).run()


def _listed(methods: Any) -> list[str | Method]:
    if isinstance(methods, str):
        return [*split_list(methods)]
    if hasattr(methods, "__array__"):  # a result's coordinate
        return axis_values("methods", methods)
    return list(methods) if is_several(methods) else [methods]


def _tuning_axes(
    methods: Sequence[str | Method], options: dict[str, Any], tune: Any
) -> tuple[dict[str, Any], Axes | None]:
    """The options that have one value, and those to tune; None for no tuning."""
    if not isinstance(tune, Mapping) and (is_several(tune) or isinstance(tune, str)):
        raise InputError('tune is True, False, or lists of values such as {"shift": [0, 1, 2]}.')
    axes = (
        {name: axis_values(name, v) for name, v in tune.items()}
        if isinstance(tune, Mapping)
        else {}
    )
    if twice := axes.keys() & options.keys():
        raise InputError(f"{min(twice)} is given twice: in tune, and by itself. Give it once.")
    is_tuned, fixed, defaults = (
        isinstance(tune, Mapping) or tune,
        dict(options),
        option_defaults(methods),
    )
    for name in options_that_vary(methods, options):
        if not (is_tuned or name in PAPER_SIZES or isinstance(defaults.get(name), Real)):
            continue  # a list may be the value itself
        first, *others = values = axis_values(name, fixed.pop(name))
        if not others:
            fixed[name] = first
        elif is_tuned:
            axes[name] = values
        else:
            number = "a whole number" if name in PAPER_SIZES else "one value"
            raise InputError(
                f"{name} must be {number}, not several. To try several, sweep or tune it, or "
                f"list the method once for each, with ({name}={first}) after its name."
            )
    return fixed, axes if is_tuned else None
