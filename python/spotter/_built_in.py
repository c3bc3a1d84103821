"""The library's extensions and reporters. Each class holds the options of the C++ class of its name."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from spotter import _core
from spotter._messages import ArgumentError, wrong_type

Path = str | os.PathLike[str]


def path_bytes(name: str, path: object) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise wrong_type(name, path, 'a path, such as "runs/a"')
    encoded = os.fsencode(os.path.abspath(os.path.expanduser(path)))
    if b"\0" in encoded:
        raise ArgumentError(f"{name} is {path!r}. Pass a path without a NUL.")
    return encoded


class BuiltIn:
    def __post_init__(self) -> None:
        self._make()  # So that a wrong option is refused where it was written.

    def _make(self) -> _core.BuiltIn:
        fields = dict(vars(self))
        for name in fields.keys() & {"path", "folder"}:
            fields[name] = path_bytes(name, fields[name])
        if "thresholds" in fields:
            fields["thresholds"] = dict(fields["thresholds"])
        kind = next(kind for kind in type(self).__mro__ if kind.__module__ == __name__)
        return _core.BuiltIn.make(kind.__name__, fields)


@dataclass(frozen=True, kw_only=True)
class _Table(BuiltIn):
    grad: bool = True
    """Measure the gradients."""
    statistics: Sequence[str] | None = None
    """What to compute of each tensor, by the names that `spotter.stats` takes. By default the same as there."""
    percentiles: Sequence[float] | None = None
    """From 0 to 100. By default the median, and one, two and three sigmas on either side."""
    interpolation: str = "linear"
    """For a percentile that falls between two values, as `method` in `numpy.percentile`."""
    bins: int | None = None
    """How many the histogram has, if `statistics` asks for one. By default 64."""
    include: Sequence[str] = ()
    """Shell patterns for whole names, such as "blocks.*.weight". By default every name."""
    exclude: Sequence[str] = ()
    """Patterns for names to leave out, even if `include` matches them."""
    low_precision: Sequence[str] = ()
    """For each of these dtypes, such as "float8_e4m3", also report the shares that would underflow and overflow."""
    channels: bool = False
    """Also summarise the absmax and the RMS of each tensor's channels."""


@dataclass(frozen=True, kw_only=True)
class ParameterStatistics(_Table):
    """Reports statistics of every parameter, as the tables "parameters/data/mean", "parameters/grad/l2" and so on."""

    data: bool = True
    """Measure the weights."""
    update: bool = False
    """Measure the change of the weights. It costs a copy of them in each sampled iteration."""
    optimizer_state: bool = False
    """Measure the optimizer's tensors, such as Adam's `exp_avg` and `exp_avg_sq`."""


@dataclass(frozen=True, kw_only=True)
class ActivationStatistics(_Table):
    """Reports statistics of modules' outputs and their gradients, as "activations/output/mean" and so on."""

    output: bool = True
    """Measure the outputs."""


@dataclass(frozen=True, kw_only=True)
class HealthCheck(BuiltIn):
    """Applies the health rules to what each iteration reports, and prints and records what they find."""

    action: Literal["warn", "stop"] = "warn"
    """With "stop", a finding sets `run.stop_requested`."""
    ignore: Sequence[str] = ()
    """Shell patterns for findings to ignore, as "RULE" or "RULE:TENSOR"."""
    thresholds: Mapping[str, float | str] = field(default_factory=dict)
    """Changes to the rules' numbers, such as `{"patience": 100}`."""


@dataclass(frozen=True, kw_only=True)
class FailOnNonNumber(BuiltIn):
    """Raises `NonNumberError` when a loss, a gradient or a weight is NaN or infinite."""

    keys: Sequence[str] = ("*/loss",)
    """Shell patterns for the keys of the reported values to check."""
    grad: bool = True
    """Check the gradients. Turn it off with a `GradScaler`, whose overflows are expected."""
    data: bool = True
    """Check the weights."""


@dataclass(frozen=True)
class SkipNonFinite(BuiltIn):
    """Skips each update whose gradients hold a NaN or an infinity, and counts those. On a GPU it always waits."""


@dataclass(frozen=True, kw_only=True)
class SkipSpikes(BuiltIn):
    """Skips each update whose gradient norm or loss is a spike, and counts those. On a GPU it waits in every step.

    It knows the loss in time only from `run.before_update(loss=loss)`.
    """

    deviations: float = 6
    """A spike is this many standard deviations above the mean of the last `window` updates."""
    window: int = 128
    """How many of the latest updates are remembered. Skipped ones do not count."""
    most_in_a_row: int = 10
    """After this many skips in a row it gives a finding, and takes the new level as normal."""
    loss: str = "main/loss"
    """The key under which it looks for the loss."""


@dataclass(frozen=True)
class StopOnSignal(BuiltIn):
    """Makes Ctrl-C and SIGTERM set `run.stop_requested` at the end of the iteration. A second signal kills."""


@dataclass(frozen=True)
class FlightRecorder(BuiltIn):
    """Keeps the latest `steps` iterations in memory, and after a finding or an error writes them as a report."""

    folder: Path
    """Where the reports go, as flight_iter_N.h5."""
    steps: int = 100
    """How many iterations each report goes back."""
    most_files: int = 10
    """The most files that findings cause in one run. An error always causes one."""


@dataclass(frozen=True)
class Hdf5Reporter(BuiltIn):
    """Writes every reported value to an HDF5 file that is complete at all times."""

    path: Path
    """The file, and its folder, are made when training begins."""
    overwrite: bool = False
    """Replace another run's report, keeping it as NAME.previous.h5. Otherwise such a report is refused."""
    commit_interval: float = 5
    """Seconds from one commit to the next, which is what a kill can lose."""
    compress: bool = False
    """Also compress the tables of floats, without loss. It makes commits slower."""


@dataclass(frozen=True)
class LogReport(BuiltIn):
    """Appends a line of JSON with the means over each `window` iterations, of the `keys` or of every single number."""

    path: Path
    """The JSON Lines file. A resumed run cuts it back and continues it."""
    keys: Sequence[str] = ()
    """Keys or shell patterns for the values to write. By default every single number."""
    window: int = 100
    """The iterations that one line covers. The last line may cover fewer."""
    overwrite: bool = False
    """Replace another run's log, keeping it as NAME.previous.jsonl. Otherwise such a log is refused."""


@dataclass(frozen=True)
class PrintReport(BuiltIn):
    """Prints the means of the `keys` over each `window` iterations, as a table on the process's standard output."""

    keys: Sequence[str]
    """A column for each, such as "main/loss"."""
    window: int = 100
    """The iterations that one line covers. The last line may cover fewer."""


@dataclass(frozen=True)
class PlotReport(BuiltIn):
    """Draws the means of the `keys` over each `window` iterations, as an SVG file."""

    path: Path
    """The SVG file. It is replaced, whole, at most every few seconds and at the end."""
    keys: Sequence[str]
    """A curve for each, such as "main/loss"."""
    window: int = 100
    """The iterations that one point covers."""
    log_scale: bool = False
    """Make the vertical axis logarithmic. Values that are not positive then leave gaps."""


@dataclass(frozen=True)
class TensorBoardReporter(BuiltIn):
    """Writes TensorBoard event files."""

    folder: Path
    """What to give TensorBoard as `--logdir`. It is made when training begins."""
    keys: Sequence[str] = ("*",)
    """Shell patterns. A table gives a curve for each of its cells, which can be thousands."""
    overwrite: bool = False
    """Set aside another run's events. Otherwise a folder that has some is refused."""
    table_interval: int = 1
    """Writes a table at most once in so many iterations. Numbers are always written."""
    tensors: Sequence[str] = ("*",)
    """Shell patterns for the labels of tables, such as the names of parameters."""
