"""Exact statistics of arrays."""

import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any, overload

from spotter import _core
from spotter._arrays import to_numpy, view

Statistics = dict[str, Any]


class _Engines(threading.local):
    """An engine keeps its scratch memory between calls, and serves one thread."""

    def __init__(self) -> None:
        self.engine = _core.Engine()


_engines = _Engines()
os.register_at_fork(after_in_child=_engines.__init__)  # type: ignore[misc]


def by_tensor(columns: dict[str, _core.Value], names: Sequence[Any]) -> dict[Any, Statistics]:
    """Turns a column for each statistic into a row for each tensor. Waits for the values."""
    arrays = {statistic: to_numpy(column) for statistic, column in columns.items()}
    cells = [array.tolist() if array.ndim == 1 else array for array in arrays.values()]
    return {name: dict(zip(arrays, row, strict=True)) for name, *row in zip(names, *cells, strict=True)}


@overload
def stats(
    x: Mapping[str, Any],
    *,
    statistics: Sequence[str] | None = None,
    percentiles: Sequence[float] | None = None,
    interpolation: str = "linear",
    bins: int | None = None,
) -> dict[str, Statistics]: ...
@overload
def stats(
    x: Any,
    *,
    statistics: Sequence[str] | None = None,
    percentiles: Sequence[float] | None = None,
    interpolation: str = "linear",
    bins: int | None = None,
) -> Statistics: ...
def stats(
    x: Any,
    *,
    statistics: Sequence[str] | None = None,
    percentiles: Sequence[float] | None = None,
    interpolation: str = "linear",
    bins: int | None = None,
) -> Statistics | dict[str, Statistics]:
    """Exact statistics of an array, or of each array in a mapping, read in place on the CPU or a GPU.

        spotter.stats(x)["mean"]
        spotter.stats(model.state_dict(), percentiles=[1, 50, 99])["fc.weight"]["percentiles"]

    NaNs and infinities are counted, and left out of everything else. A mapping is measured in one batch. The call waits
    for the result.

    Args:
        x: A NumPy array, a PyTorch tensor, an object with `__dlpack__`, or a mapping from names to those.
        statistics: By default `size`, `nans`, `posinfs`, `neginfs`, `zeros`, `nonzeros`, `mean`, `std`, `min`, `max`,
            `absmax`, `l1`, `l2` and `percentiles`. There are also `histogram`, `exponents`, `kurtosis` and
            `fingerprint`.
        percentiles: From 0 to 100. By default the median, and one, two and three sigmas on either side.
        interpolation: As `method` in `numpy.percentile`: "linear", "lower", "higher", "nearest" or "midpoint".
        bins: How many the histogram has.
    """
    options = {"statistics": statistics, "percentiles": percentiles, "interpolation": interpolation, "bins": bins}
    if not isinstance(x, Mapping):
        return by_tensor(_engines.engine.compute([view(x, "x")], options), [None])[None]
    views = [view(array, repr(name)) for name, array in x.items()]
    return by_tensor(_engines.engine.compute(views, options), list(x))
