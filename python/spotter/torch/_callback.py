"""What the callbacks for Lightning and Transformers share."""

import inspect
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from spotter._built_in import Path, path_bytes
from spotter.torch import Run, watch

# The report has these itself.
_RESERVED = ("epoch", "iteration", "elapsed_time")
_VALIDATION_LOSSES = ("eval_loss", "val_loss")


class Callback:
    """A framework logs an iteration's values after its optimizer step, so the iteration may stay open for those."""

    def __init__(self, folder: Path, *, extensions: Sequence[Any] = (), **options: Any) -> None:
        path_bytes("folder", folder)
        inspect.signature(watch).bind(None, None, folder, **options)
        self.run: Run | None = None
        """The watched run, with its `findings`. It is None until training starts."""
        self._folder, self._extensions, self._options = folder, list(extensions), options
        self._is_due_to_end = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"run": None, "_is_due_to_end": False}

    def _watch(self, model: Any, optimizer: Any, scaler: Any, state: Any, accumulating: Callable[[], bool]) -> None:
        self.run = watch(model, optimizer, self._folder, **{"scaler": scaler, **self._options})
        self.run._iterations.more_batches_follow = accumulating
        self._is_due_to_end = False
        for extension in self._extensions:
            self.run.extend(*extension) if isinstance(extension, tuple) else self.run.extend(extension)
        if state is not None:
            self.run.load_state_dict(state)

    def _record(self, logs: Mapping[str, Any]) -> None:
        """Single numbers, under the framework's names, in the iteration that is due to end or else the next."""
        values = {}
        for name, value in logs.items():
            if isinstance(value, numbers.Real) or (isinstance(value, torch.Tensor) and value.numel() == 1):
                parts = [part for part in name.split("/") if part.strip(".")] or ["unnamed"]
                parts[-1] = f"logged_{parts[-1]}" if parts[-1] in _RESERVED else parts[-1]
                values["/".join(parts)] = value
                if name in _VALIDATION_LOSSES:  # Where the health rules look for it.
                    values["validation/loss"] = value
        if values and self.run is not None and not self.run._closed:
            self.run._report("step", values, {})

    def _end_iteration(self) -> bool:
        """Returns whether training should stop."""
        if self._is_due_to_end and self.run is not None and not self.run._closed:
            self._is_due_to_end = False
            self.run.step()
        return self.run is not None and self.run.stop_requested

    def _save(self, stays_open: bool) -> Any:
        """The run's state for a checkpoint. The iteration ends first, unless the framework will log more for it."""
        if not stays_open:
            self._end_iteration()
        if self.run is None:
            return None
        # It counts even if a loss scaler skipped the optimizer's step.
        return self.run._save(is_updated=True) if self._is_due_to_end else self.run.state_dict()

    def _close(self) -> None:
        self._end_iteration()
        if self.run is not None:
            self.run.close()
