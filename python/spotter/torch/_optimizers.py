"""The optimizers of a run and their loss scaler."""

import sys
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any

import torch
from torch.optim import Optimizer

from spotter._messages import ArgumentError, wrong_type


def _by_name(given: Any) -> dict[str, Any]:
    if given is None:
        return {}
    if isinstance(given, Mapping):
        return dict(given)
    listed = given if isinstance(given, list | tuple) else [given]
    return {f"optimizer_{index}" if index > 0 else "main": one for index, one in enumerate(listed)}


class Optimizers:
    """Follows which optimizers have stepped in this iteration, and can make a step change nothing."""

    def __init__(self, given: Any, scaler: Any) -> None:
        self.named: dict[str, Optimizer] = {}
        for name, optimizer in _by_name(given).items():
            if not isinstance(name, str) or not isinstance(optimizer, Optimizer):
                raise wrong_type(
                    "optimizer", optimizer, "a torch.optim.Optimizer, a list or dictionary of them, or None"
                )
            # Accelerate and Lightning wrap the one that has the hooks, and Accelerate's wrapper knows the scaler.
            while isinstance(inner := getattr(optimizer, "optimizer", None), Optimizer):
                scaler, optimizer = scaler or getattr(optimizer, "scaler", None), inner
            self.named[name] = optimizer
        if scaler is not None and not isinstance(scaler, torch.amp.GradScaler):
            raise wrong_type("scaler", scaler, "a torch.amp.GradScaler, or None")
        self.scaler = scaler if scaler is not None and scaler.is_enabled() else None
        self.steps = 0
        """In this iteration."""
        self._stepped: set[str] = set()
        self._rates: dict[str, Any] = {}
        self._hidden: list[tuple[torch.Tensor, torch.Tensor | None]] = []
        self._scaler_checked = self.scaler is not None
        self._handles: list[torch.utils.hooks.RemovableHandle] = []

    def attach(self, may_update: Callable[[], bool]) -> None:
        """`may_update` is asked when an optimizer's gradients are complete."""
        for name, optimizer in self.named.items():
            before = torch.compiler.disable(self._step_hook(name, may_update))  # type: ignore[no-untyped-call]
            after = torch.compiler.disable(lambda *_: self._restore_gradients())  # type: ignore[no-untyped-call]
            self._handles += [optimizer.register_step_pre_hook(before), optimizer.register_step_post_hook(after)]

    def detach(self) -> None:
        while self._handles:
            self._handles.pop().remove()

    def _step_hook(self, name: str, may_update: Callable[[], bool]) -> Callable[..., Any]:
        def gradients_complete() -> None:
            if not may_update():
                # Every optimizer passes over a parameter without a gradient.
                self._hidden += [(one, one.grad) for one in self.parameters_of(name) if one.grad is not None]
                for parameter, _ in self._hidden:
                    parameter.grad = None
            self._stepped.add(name)
            if name not in self._rates:
                rate = self.named[name].param_groups[0].get("lr")
                # A scheduler changes a tensor in place.
                self._rates[name] = rate.clone() if isinstance(rate, torch.Tensor) else rate

        def hook(_: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            self._check_for_scaler()
            self.steps += 1
            positional = len(args) > 1 and callable(args[1])
            closure = args[1] if positional else kwargs.get("closure")
            if closure is None:
                return gradients_complete()

            # L-BFGS calls it again at other weights. The first gradient belongs to the iteration's.
            def closure_then_sample() -> Any:
                loss = closure()
                gradients_complete()
                return loss

            if positional:
                return (args[0], closure_then_sample, *args[2:]), kwargs
            return args, kwargs | {"closure": closure_then_sample}

        return hook

    def _restore_gradients(self) -> None:
        while self._hidden:
            parameter, gradient = self._hidden.pop()
            parameter.grad = gradient

    def _check_for_scaler(self) -> None:
        """A scaler leaves no mark on its optimizer, but it is the one that calls step()."""
        frame: FrameType | None = None if self._scaler_checked else sys._getframe()
        self._scaler_checked = True
        while frame is not None:
            caller = frame.f_locals.get("self") if frame.f_code.co_name == "step" else None
            if isinstance(caller, torch.amp.GradScaler) and caller.is_enabled():
                raise ArgumentError(
                    "The loop uses a GradScaler, so the gradients in the report are too large by its scale. Pass it to "
                    "watch() as scaler=."
                )
            frame = frame.f_back

    def parameters_of(self, name: str) -> Iterator[torch.Tensor]:
        return (parameter for group in self.named[name].param_groups for parameter in group["params"])

    def sizes(self) -> list[int]:
        """They change when an optimizer is given further parameters."""
        return [len(group["params"]) for optimizer in self.named.values() for group in optimizer.param_groups]

    def _unscaled(self) -> set[str]:
        states = self.scaler._per_optimizer_states if self.scaler is not None else {}
        return {name for name, one in self.named.items() if id(one) in states and states[id(one)]["stage"].value > 0}

    def finished(self) -> set[str]:
        """Those whose gradients a new sample must leave alone: used already, or unscaled ahead of the others'."""
        unscaled = self._unscaled()
        return self._stepped if unscaled | self._stepped == set(self.named) else self._stepped | unscaled

    def loss_scale(self) -> float:
        """What the gradients of the other optimizers are multiplied by now. On a GPU it waits."""
        if self.scaler is None:
            return 1
        if self.named:
            is_unscaled = self._unscaled() | self._stepped == set(self.named)
        else:
            is_unscaled = any(state["stage"].value > 0 for state in self.scaler._per_optimizer_states.values())
        return 1 if is_unscaled else self.scaler.get_scale() or 1

    def end_iteration(self) -> dict[str, Any]:
        """Returns each optimizer's learning rate, by its key: that of its first group, as the step used it."""
        rates = {name: self._rates.get(name, one.param_groups[0].get("lr")) for name, one in self.named.items()}
        self.steps, self._stepped, self._rates = 0, set(), {}
        return {f"{name}/lr": rate for name, rate in rates.items() if rate is not None}
