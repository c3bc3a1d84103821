"""Learns when a backward pass ends. The autograd engine's private calls are all in this file."""

import functools
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.utils.hooks import RemovableHandle

_current_pass = torch._C._current_graph_task_id
_NO_PASS = -1


def _at_end_of_pass(callback: Callable[[], None]) -> None:
    torch.autograd.Variable._execution_engine.queue_callback(callback)


def in_backward() -> bool:
    return _current_pass() != _NO_PASS


def in_gradient_penalty() -> bool:
    """Whether this pass is torch.autograd.grad(create_graph=True), whose result is a part of the loss."""
    return torch.is_grad_enabled() and not torch.autograd._is_checkpoint_valid()  # type: ignore[no-untyped-call]


def in_autograd_function() -> bool:
    """As in the first forward pass of a reentrant checkpoint, where gradients are off although it trains."""
    return not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()


def _nothing() -> None:
    return None


class BackwardEnds:
    """Calls `on_end` after each backward pass that gave one of the parameters a gradient."""

    def __init__(self, on_end: Callable[[], None], notes_reached: bool) -> None:
        self.reached: set[int] = set()
        """With `notes_reached`, the ids of the parameters that got a gradient since the owner cleared it."""
        self._on_end = on_end
        self._parameter_hook = self._note_and_hook if notes_reached else self._hook
        # Weak, so that it lapses with a pass that fails, as for want of memory.
        self._queued: Callable[[], object] = _nothing
        self._handles: list[RemovableHandle] = []
        self._outer_handles: list[RemovableHandle] = []

    def attach(self, parameters: Iterable[torch.Tensor]) -> None:
        self.detach()
        # A lazy module's parameter refuses most calls, but keeps its hooks.
        with torch._C.DisableTorchFunctionSubclass():
            for parameter in parameters:
                if not parameter.is_leaf or not parameter.is_floating_point() or parameter.is_inference():
                    continue
                # A frozen parameter takes no hook, but keeps one for when it thaws.
                trained, parameter.requires_grad = parameter.requires_grad, True
                register = parameter.register_post_accumulate_grad_hook
                self._handles.append(register(self._parameter_hook))  # type: ignore[no-untyped-call]
                parameter.requires_grad = trained
                # torch.utils.swap_tensors() disconnects a tensor's hooks, and assigning them connects them again.
                parameter._post_accumulate_grad_hooks = parameter._post_accumulate_grad_hooks

    def detach(self) -> None:
        while self._handles:
            self._handles.pop().remove()

    def _note_and_hook(self, parameter: torch.Tensor) -> None:
        self.reached.add(id(parameter))
        self._hook(parameter)

    def _hook(self, _: Any) -> None:
        """It runs for each parameter in every step, so it does as little as it can."""
        if self._queued() is None and in_backward():
            # DDP and FSDP finish their gradients in callbacks of their own. One queued by a callback comes after those.
            callback = functools.partial(_at_end_of_pass, self._pass_ended)
            self._queued = weakref.ref(callback)
            _at_end_of_pass(callback)

    def _pass_ended(self) -> None:
        self._queued = _nothing
        # A reentrant checkpoint runs a pass inside a node of the outer one, which goes on with that node's inputs.
        outer = torch._C._current_autograd_node()
        following = [node for node, _ in outer.next_functions if node is not None] if outer is not None else []
        if following:
            self._outer_handles += [node.register_prehook(self._hook) for node in following]
            return
        while self._outer_handles:
            self._outer_handles.pop().remove()
        self._on_end()
