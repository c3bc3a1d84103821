"""Exact statistics of every layer, cheap enough to leave on.

`spotter.stats` measures arrays, `spotter.torch.watch` a PyTorch training loop, and `spotter.open_report` reads the
result. `spotter.lightning` and `spotter.transformers` have callbacks. Only those three modules import PyTorch.
"""

import importlib
from typing import Any

from spotter import _core
from spotter._built_in import (
    ActivationStatistics,
    FailOnNonNumber,
    FlightRecorder,
    Hdf5Reporter,
    HealthCheck,
    LogReport,
    ParameterStatistics,
    PlotReport,
    PrintReport,
    SkipNonFinite,
    SkipSpikes,
    StopOnSignal,
    TensorBoardReporter,
)
from spotter._extension import Context, Extension, Finding, Tap
from spotter._messages import ArgumentError, DeviceError, Error, FileError, NonNumberError
from spotter._notebook import show
from spotter._reports import open_report
from spotter._statistics import stats
from spotter._triggers import Trigger, after, any_of, every, manual_schedule, max_value, min_value, once, when

__version__: str = _core.version

__all__ = [
    "ActivationStatistics",
    "ArgumentError",
    "Context",
    "DeviceError",
    "Error",
    "Extension",
    "FailOnNonNumber",
    "FileError",
    "Finding",
    "FlightRecorder",
    "Hdf5Reporter",
    "HealthCheck",
    "LogReport",
    "NonNumberError",
    "ParameterStatistics",
    "PlotReport",
    "PrintReport",
    "SkipNonFinite",
    "SkipSpikes",
    "StopOnSignal",
    "Tap",
    "TensorBoardReporter",
    "Trigger",
    "after",
    "any_of",
    "every",
    "manual_schedule",
    "max_value",
    "min_value",
    "once",
    "open_report",
    "show",
    "stats",
    "when",
]


def __getattr__(name: str) -> Any:
    if name in ("torch", "lightning", "transformers"):
        return importlib.import_module(f"spotter.{name}")
    raise AttributeError(f"module 'spotter' has no attribute {name!r}")
