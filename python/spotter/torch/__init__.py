"""Watches a PyTorch training loop."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from spotter._built_in import ActivationStatistics, Hdf5Reporter, HealthCheck, ParameterStatistics, Path, path_bytes
from spotter._messages import wrong_type
from spotter._reports import REPORT_NAME
from spotter._statistics import stats
from spotter._triggers import Trigger, as_trigger
from spotter.torch._iteration import Iterations
from spotter.torch._optimizers import Optimizers
from spotter.torch._ranks import check_group
from spotter.torch._run import Run, open_runs
from spotter.torch._tensors import use_torch_allocator

__all__ = ["Run", "watch"]


def watch(
    model: torch.nn.Module | Mapping[str, torch.nn.Module],
    optimizer: torch.optim.Optimizer | Sequence[torch.optim.Optimizer] | Mapping[str, torch.optim.Optimizer] | None,
    folder: Path,
    *,
    every: int | Trigger = 1,
    scaler: torch.amp.GradScaler | None = None,
    activations: bool | str | Sequence[str] = False,
    update: bool = False,
    optimizer_state: bool = False,
    channels: bool = False,
    kurtosis: bool = False,
    fingerprints: bool = False,
    statistics: Sequence[str] | None = None,
    percentiles: Sequence[float] | None = None,
    include: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    health: bool | HealthCheck = True,
    overwrite: bool = False,
    group: Any = None,
) -> Run:
    """Records exact statistics of every parameter and gradient in FOLDER/report.h5, and says when training goes wrong.

        with spotter.torch.watch(model, optimizer, "runs/a", every=10) as run:
            for batch in loader:
                ...
                optimizer.step()
                run.step(loss=loss)

    `grad` is what the optimizer would get without clipping: summed over micro-batches, averaged over ranks and divided
    by the loss scale. `data` is the weights that gave that gradient. Watching changes neither.

    Args:
        model: A module, wrapped or not, or a dictionary of several by name.
        optimizer: One, a list or a dictionary of several, or None. A parameter that none has counts as frozen.
        folder: It is made when training begins.
        every: Sample every so many iterations, or when this trigger fires. `run.step`'s values are always recorded.
        scaler: The loop's `GradScaler`, if it has one.
        activations: Also sample modules' outputs and their gradients: all, or those whose names match these patterns.
        update: Also sample the change of the weights. It costs a copy of them in each sampled iteration.
        optimizer_state: Also sample the optimizer's tensors, such as Adam's two moments.
        channels: Also summarise each channel's absmax and RMS.
        kurtosis: Add that statistic.
        fingerprints: Add a hash of each tensor, with which `spotter diff` sees a single changed bit.
        statistics: As in `spotter.stats`. The health rules need the default ones.
        percentiles: As in `spotter.stats`.
        include: Shell patterns for the whole names of the parameters to watch. By default all.
        exclude: Patterns for those to leave out.
        health: Whether to apply the health rules, or a `spotter.HealthCheck` with options.
        overwrite: Replace another run's report, keeping it as report.previous.h5. Otherwise such a report is refused.
        group: The `torch.distributed` process group that trains the model. By default the whole job, if there is one.
    """
    place = path_bytes("folder", folder)
    trigger = as_trigger("every", every)
    check_group(group)
    if not isinstance(health, bool | HealthCheck):
        raise wrong_type("health", health, "True, False or a spotter.HealthCheck")
    names = list(stats(torch.zeros(0, device="cpu"), statistics=statistics))
    names += [name for name, on in [("kurtosis", kurtosis), ("fingerprint", fingerprints)] if on and name not in names]
    table: dict[str, Any] = {"statistics": names, "percentiles": percentiles, "channels": channels}
    parameters = ParameterStatistics(
        **table,
        update=update,
        optimizer_state=optimizer_state,
        include=_patterns("include", include),
        exclude=_patterns("exclude", exclude),
    )
    reporter = Hdf5Reporter(os.path.join(folder, REPORT_NAME), overwrite=overwrite)
    iterations = Iterations(model, Optimizers(optimizer, scaler), group)
    use_torch_allocator()

    run = Run(iterations, place)
    run.extend(parameters, trigger)
    if activations is not False and activations is not None:
        iterations.tap_modules(["*"] if activations is True else _patterns("activations", activations))
        run.extend(ActivationStatistics(**table), trigger)
    if health:
        run.extend(HealthCheck() if health is True else health)
    run.extend(reporter)
    # A notebook's cell that is run again has lost its hold on the earlier run.
    if place in open_runs:
        open_runs[place].close()
    run._begin()
    return run


def _patterns(name: str, given: object) -> list[str]:
    patterns = [given] if isinstance(given, str) else given
    if not isinstance(patterns, list | tuple | set) or not all(isinstance(one, str) for one in patterns):
        raise wrong_type(name, given, 'a pattern or a list of them, such as "blocks.*"')
    return list(patterns)
