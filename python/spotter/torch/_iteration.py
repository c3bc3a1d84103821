"""Turns what PyTorch's hooks see of an unchanged loop into the library's steps."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

import torch

from spotter import _core
from spotter._arrays import to_report
from spotter._extension import Tap
from spotter._messages import warn
from spotter.torch._attach import Attachments
from spotter.torch._backward import BackwardEnds
from spotter.torch._model import Model
from spotter.torch._optimizers import Optimizers
from spotter.torch._ranks import Ranks, gradient_checksum, ranks_of
from spotter.torch._taps import Layer, Taps

# No loop has this many optimizer steps in one iteration, or this many iterations for one step.
_STEPS_BEFORE_WARNING = 100
NEVER_STEPPED = "run.step() has not been called, so nothing is recorded. Call it after each optimizer.step()."

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Converted = dict[str, tuple[Any, list[str] | None]]


def convert(values: Mapping[str, Any]) -> Converted:
    """Refuses a wrong value while the run can still go on."""
    return {key: to_report(key, value) for key, value in values.items() if value is not None}


def _ends_run_on_error(
    method: Callable[Concatenate["Iterations", Arguments], Result],
) -> Callable[Concatenate["Iterations", Arguments], Result]:
    @functools.wraps(method)
    def guarded(self: "Iterations", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            return method(self, *args, **kwargs)
        except BaseException as error:
            self.on_error(error)
            raise

    return guarded


class Iterations:
    """An iteration opens at the first thing that training does, and is ended by the user."""

    def __init__(self, model: object, optimizers: Optimizers, group: object) -> None:
        self.optimizers = optimizers
        self.model = Model(model, optimizers)
        self.manager = _core.Manager(self.model)
        self.attachments = Attachments(self.manager, self.model)
        self.on_error: Callable[[BaseException], None] = lambda _: None
        self.more_batches_follow: Callable[[], bool] = self._in_no_sync
        self.ranks: Ranks | None = None
        self.started = self.is_open = False
        self.ended = 0
        """How many have, in this process."""
        self._group = group
        self._backward_ends = BackwardEnds(self._after_backward, notes_reached=len(optimizers.named) > 1)
        self._taps: Taps | None = None
        self._attached = self._user_samples = self._warned_of_late_sample = False
        self._checksum = 0.0
        self._without_optimizer_step = 0
        self._reset()
        self.model.on_change = self._hook_model
        self.model.on_loss_scale = self.manager.set_loss_scale

    def _reset(self) -> None:
        self.is_open = self._tapping = self._sampled = self._had_backward = False
        self._may_update = True
        self._loss_scale: float | None = None
        self._reported: set[str] = set()

    def attach(self) -> None:
        self._attached = True
        self._hook_model()
        self.optimizers.attach(self._before_optimizer)

    def tap_modules(self, patterns: Sequence[str]) -> None:
        """The first patterns count."""
        if self._taps is None:
            self._taps = Taps(patterns, self)
            self._hook_model()

    def _hook_model(self) -> None:
        if self._attached:
            self._backward_ends.attach(self.model.named_parameters().values())
            if self._taps is not None:
                self._taps.attach(self.model.tree)

    def detach(self) -> None:
        self._attached = False
        self._backward_ends.detach()
        self.optimizers.detach()
        if self._taps is not None:
            self._taps.detach()

    def start(self) -> None:
        if self.started:
            return
        self.started = True
        self.model.refresh()
        self.ranks = ranks_of(self._group)
        if self.ranks is not None:
            self.model.ranks = self.ranks.size
            self.manager.distribute(self.ranks)
        if self.optimizers.scaler is not None:
            self.manager.set_loss_scale(self.optimizers.scaler.get_scale())
        self.manager.start()

    @_ends_run_on_error
    def _open(self) -> None:
        if not self.is_open:
            self.start()
            self._tapping = self.manager.begin_step()
            self.is_open = True

    def _is_training(self) -> bool:
        return self._attached and not self.attachments.inside

    def _in_no_sync(self) -> bool:
        wrappers = self.model.tree.replicated
        return any(not one.require_backward_grad_sync and not one.require_forward_param_sync for one in wrappers)

    def _after_backward(self) -> None:
        # Any pass can be the iteration's last, and once that is known the gradients are clipped. So each is sampled.
        if self._is_training():
            self._had_backward, self._sampled = True, False
            if not self._user_samples and not self.more_batches_follow():
                self._sample()

    @_ends_run_on_error
    def _sample(self, with_gradients: bool = True) -> None:
        self._open()
        if self.ranks is not None and self.ended == 0:
            self._checksum = gradient_checksum(self.model.named_parameters())
        # A loop that says when to sample may set gradients itself.
        self.model.reached = set() if self._user_samples else self._backward_ends.reached
        self.model.sampling, self.model.with_gradients = True, with_gradients
        self._may_update = self.manager.before_update()
        self.model.sampling = self.model.with_gradients = False
        self._sampled = True

    def sample_now(self) -> bool:
        """From now on, the user says when."""
        self._user_samples = True
        self._sample()
        return self._may_update

    def _sample_late(self, with_gradients: bool, what_follows: str) -> None:
        # The cause may be that the parameters were replaced, and have no hooks.
        self.model.refresh()
        self._hook_model()
        if not self._warned_of_late_sample and any(
            one.grad is not None for one in self.model.named_parameters().values()
        ):
            self._warned_of_late_sample = True
            warn(f"{what_follows}. Call run.before_update() in each iteration, once the gradients are complete.")
        self._sample(with_gradients)

    def _before_optimizer(self) -> bool:
        if not self._is_training():
            return True
        if self.ended == 0 and self.optimizers.steps == _STEPS_BEFORE_WARNING:
            warn(NEVER_STEPPED)
        if not self._sampled:
            self._sample_late(True, "gradients were sampled at optimizer.step(), so after any clipping")
        return self._may_update

    def wants_taps(self) -> bool:
        if not self._is_training():
            return False
        self._open()
        return self._tapping

    @_ends_run_on_error
    def tap(self, name: str, tensor: torch.Tensor, grad: bool, layer: Layer) -> None:
        scaler = self.optimizers.scaler
        if grad and scaler is not None and self._loss_scale is None:
            self._loss_scale = scaler.get_scale()
        unit_dimension = 1 if layer.channels_first and tensor.ndim > 1 else -1
        self.attachments.tap = Tap(name, tensor, grad)
        scale = (self._loss_scale or 1) if grad else 1
        self.manager.tap(
            name, tensor if tensor.ndim > 0 else tensor[None], grad, layer.activation, unit_dimension, scale
        )
        self.attachments.tap = None

    @_ends_run_on_error
    def report(self, values: Converted) -> None:
        self._open()
        for key, (value, labels) in values.items():
            self.manager.report(key, value, {"accumulate": False, "labels": labels})
            self._reported.add(key if "/" in key else f"main/{key}")

    @_ends_run_on_error
    def end(self) -> None:
        if not self._sampled:
            # Without a backward pass, any gradients are an earlier iteration's.
            self._warned_of_late_sample |= self.ended > 0 and not self._had_backward
            self._sample_late(False, "an iteration's gradients were not recorded")
        if self._taps is not None and self._tapping and self._had_backward:
            self._taps.explain_gaps(self.model.tree)
        if self.ranks is not None and self.ended == 0:
            self.ranks.check_replicas(self._checksum)
        self._check_optimizer_is_used()
        rates = self.optimizers.end_iteration()
        self.report(convert({key: rate for key, rate in rates.items() if key not in self._reported}))
        self._reset()
        self.model.with_gradients = True
        self.manager.end_step()
        self.model.with_gradients = False
        self._backward_ends.reached.clear()
        if self._taps is not None:
            self._taps.end_iteration()
        self.ended += 1

    def _check_optimizer_is_used(self) -> None:
        if self.optimizers.steps > 0 or not self.optimizers.named:
            self._without_optimizer_step = 0
        elif self._had_backward:
            self._without_optimizer_step += 1
            if self._without_optimizer_step == _STEPS_BEFORE_WARNING:
                warn(
                    f"the watched optimizer has not stepped for {_STEPS_BEFORE_WARNING} iterations. If the loop has a "
                    "new one, the report has the wrong learning rate and may lack gradients: close the run, watch the "
                    "new optimizer, and continue with load_state_dict()."
                )
