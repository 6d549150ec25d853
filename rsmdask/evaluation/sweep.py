"""One method over a grid of its options."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import xarray as xr

from rsmdask.checks import whole_number
from rsmdask.evaluation.engine import Engine
from rsmdask.evaluation.estimate import Estimate, estimate
from rsmdask.evaluation.result.variables import checked_metrics
from rsmdask.evaluation.study.axes import PAPER_SIZES, axis_values
from rsmdask.evaluation.study.methods import load_with_axes, options_that_vary
from rsmdask.evaluation.study.study import Study, split_options
from rsmdask.methods.contract import Method
from rsmdask.storage.location import PathLike

Grid = int | Iterable[int]


def sweep(
    dataset: xr.Dataset | Mapping[str, xr.Dataset],
    *,
    N: Grid | None = None,
    m: Grid | None = None,
    L: Grid | None = None,
    train: int | str | Iterable[int | str] | None = None,
    repeats: int = 10,
    seed: int = 0,
    method: str | Method = "rsm",
    metrics: str | Iterable[str] | None = None,
    band: str | Sequence[str] | None = None,
    probe_band: str | Sequence[str] | None = None,
    size: Grid | None = None,
    equalize: bool | Iterable[bool] | None = None,
    protocol: str | None = None,
    drop_short: bool = False,
    fit_on: xr.Dataset | Mapping[str, xr.Dataset] | None = None,
    out: PathLike | None = None,
    **options: Any,
) -> xr.Dataset:
    """Measure one method over a grid. An option that is given a list or a range becomes an axis.

    Cells share all the work that they can, and each equals that setting evaluated alone.

    Parameters
    ----------
    dataset
        A data set. Several, by name, add the dimension ``dataset``.
    N, m, L
        The columns in a subspace, the 2DLDA directions, and the number of subspaces. In the RSM
        family they are always axes, and default to the method's own: 8, 10 and 500 for ``rsm``.
    train
        How many samples of each palm are enrolled: one number or several. ``"all"`` enrols a whole
        capture session or train list. The default is 2, or ``"all"`` for a fixed split.
    repeats
        The number of random draws. Where nothing is random, one run serves them all.
    seed
        The same seed gives the same result.
    method
        A name such as ``"compcode"`` or ``"mine:Cells"``, which may carry options as in
        ``"rsm(size=48)"``. Or an `rsmdask.Method`.
    metrics
        More figures to keep, by their names in the result of `evaluate`, such as ``"eer"``. They
        need every score, so each m and L then costs a search of its own.
    band
        The bands to enrol, each by itself. The default is all.
    probe_band
        The bands to probe each enrolled band with, as an axis. The default is the same band.
    size
        The side to which the method shrinks each ROI.
    equalize
        Whether to equalise each ROI's histogram first.
    protocol
        ``"first"``, ``"session"``, ``"random"``, ``"unseen"``, ``"given"`` or ``"all-pairs"``. The
        default is ``"given"`` for a data set with a fixed split, and ``"first"`` for any other.
    drop_short
        Whether to leave out palms with too few samples to enrol, which are otherwise an error.
    fit_on
        Another data set to learn from. Several, by name, add the dimension ``fit_on``.
    out
        A folder or an ``s3://`` URL for the result. Work is stored there as it finishes, and work
        that is already there is reused.
    **options
        The method's other options, and the changes to probes: ``probe_rotate``, ``probe_shift``,
        ``probe_scale``, ``probe_blur``, ``probe_noise``, ``probe_occlude`` and ``probe_jpeg``.

    Returns
    -------
    ``accuracy``, ``overall_accuracy`` and any ``metrics``, over (band, train, the axes, repeat).

    Examples
    --------
    >>> import rsmdask
    >>> dataset = rsmdask.synth(palms=12, samples=4, size=32)
    >>> cube = rsmdask.sweep(dataset, N=[4, 8], m=6, L=[10, 40], repeats=2)
    >>> dict(cube.accuracy.sizes)
    {'band': 1, 'train': 1, 'N': 2, 'm': 1, 'L': 2, 'repeat': 2}
    >>> cube = rsmdask.sweep(dataset, method="pca", components=[5, 20], metrics="eer")
    >>> cube.eer.dims
    ('band', 'train', 'components', 'repeat')
    """
    return _engine(**locals()).run()


def estimate_sweep(
    dataset: xr.Dataset | Mapping[str, xr.Dataset], *, workers: int, **keywords: Any
) -> Estimate:
    """Estimate the tasks, memory and time that the rest of a sweep needs. Nothing is stored.

    It reads the data set, and times a few shortened tasks on this machine.

    Parameters
    ----------
    dataset
        As for `sweep`.
    workers
        The number of one-core workers to plan for.
    **keywords
        Those of `sweep`. Work that is already in ``out`` is left out of the estimate.

    Returns
    -------
    ``cells``, the share that is ``stored``, ``tasks``, ``searches``, ``worker_bytes``, ``workers``,
    ``core_seconds`` and ``seconds``.

    Examples
    --------
    >>> import rsmdask
    >>> dataset = rsmdask.synth(palms=12, samples=4, size=32)
    >>> rsmdask.estimate_sweep(dataset, workers=4, N=[4, 8], L=[10, 40]).cells
    40
    """
    arguments = inspect.signature(sweep).bind(dataset, **keywords)
    arguments.apply_defaults()
    return estimate(_engine(**arguments.arguments), whole_number("workers", workers))


def _engine(
    dataset: xr.Dataset | Mapping[str, xr.Dataset],
    method: str | Method,
    metrics: str | Iterable[str] | None,
    out: PathLike | None,
    options: dict[str, Any],
    **others: Any,
) -> Engine:
    options = {name: others.pop(name) for name in (*PAPER_SIZES, "size", "equalize")} | options
    splitting, options = split_options(options, **others)
    varied = options_that_vary([method], options)
    axes = {
        name: axis_values(name, options[name])
        for name in options
        if name in (*varied, *PAPER_SIZES)
    }
    fixed = {name: value for name, value in options.items() if name not in axes}
    (spec,) = load_with_axes([method], fixed, axes)
    if set(PAPER_SIZES) <= spec.options.keys():
        axes = {name: [spec.options[name]] for name in PAPER_SIZES} | axes
    variables = checked_metrics(() if metrics is None else metrics)
    keywords = {"method": spec.label, "metrics": None if metrics is None else variables}
    return Engine(Study("sweep", dataset, splitting, [spec], fixed, variables, keywords, axes), out)
