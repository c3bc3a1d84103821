"""Hooks that show modules' outputs, and the gradients that flow into them."""

import fnmatch
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

from spotter._messages import ArgumentError, warn
from spotter.torch._backward import in_autograd_function, in_backward, in_gradient_penalty
from spotter.torch._modules import Modules
from spotter.torch._tensors import is_dtensor, local_piece

_ACTIVATIONS = {nn.ReLU: "relu", nn.ReLU6: "relu", nn.Tanh: "tanh", nn.Sigmoid: "sigmoid"}
_CHANNELS_FIRST = (nn.modules.conv._ConvNd, nn.modules.batchnorm._NormBase, nn.GroupNorm)


class Layer(NamedTuple):
    name: str
    activation: str
    channels_first: bool


class Receiver(Protocol):
    def wants_taps(self) -> bool: ...
    def tap(self, name: str, tensor: torch.Tensor, grad: bool, layer: Layer) -> None: ...


# The hook finds its watcher here and does not hold it, so that a watched model can be pickled and copied.
_watchers: dict[int, tuple["Taps", Layer]] = {}


def _after_forward(module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
    if not torch.compiler.is_compiling() and id(module) in _watchers:
        taps, layer = _watchers[id(module)]
        taps.show(module, layer, (args, kwargs), output)


def _tensors_in(name: str, value: Any) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, Mapping | tuple | list):
        for key, member in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _tensors_in(f"{name}/{key}", member)


def _gradient_source(output: torch.Tensor, inputs: Any) -> torch.Tensor:
    """A view that is changed in place loses its hooks, so take the tensor that the module made and then reshaped."""
    base = output._base
    if base is None or base.grad_fn is None or base.numel() != output.numel():
        return output
    is_given = any(given is base or given._base is base for _, given in _tensors_in("", inputs))
    return base if base.is_contiguous() and output.is_contiguous() and not is_given else output


class Taps:
    """Gives `receiver` the outputs of the modules whose names match `patterns`, in training passes."""

    def __init__(self, patterns: Sequence[str], receiver: Receiver) -> None:
        self._patterns = patterns
        self._receiver = receiver
        self._hooks: list[tuple[nn.Module, RemovableHandle]] = []
        self._warned: set[str] = set()
        self._shown = False
        # Whether this iteration has had a pass in each mode, and a gradient for one in eval() mode.
        self._trained = self._evaluated = self._learned_in_eval = False

    def _matches(self, name: str) -> bool:
        return any(fnmatch.fnmatchcase(name, pattern) for pattern in self._patterns)

    def attach(self, tree: Modules) -> None:
        self.detach()
        # An activation or a container has the layout of the last layer with weights.
        channels_first = False
        for name, module in tree.modules:
            if not module._modules and any(one is not None for one in module._parameters.values()):
                channels_first = isinstance(module, _CHANNELS_FIRST)
            name = name or ("" if len(tree.modules) > 1 else "output")
            if not name or not self._matches(name) or isinstance(module, torch.jit.ScriptModule):
                continue
            if id(module) in _watchers:
                raise ArgumentError(f"Another run watches the activations of {name!r}. Close that one first.")
            _watchers[id(module)] = self, Layer(name, _ACTIVATIONS.get(type(module), "other"), channels_first)
            self._hooks.append((module, module.register_forward_hook(_after_forward, with_kwargs=True)))
        if not self._hooks and tuple(self._patterns) != ("*",):
            example = next((name for name, _ in tree.modules if name), "output")
            raise ArgumentError(f"activations matches no module. Pass patterns for whole names, such as {example!r}.")

    def detach(self) -> None:
        while self._hooks:
            module, handle = self._hooks.pop()
            handle.remove()
            del _watchers[id(module)]

    def show(self, module: nn.Module, layer: Layer, inputs: Any, output: Any) -> None:
        trains = torch.is_grad_enabled() or (module.training and in_autograd_function())
        if not trains or not self._receiver.wants_taps():
            return
        self._shown = True
        for name, tensor in _tensors_in(layer.name, output):
            if not tensor.is_floating_point():
                continue
            # In a backward pass this is a checkpoint's second run of the module.
            if not in_backward():
                self._give(name, tensor, False, layer)
            if tensor.grad_fn is not None:
                self._hook_gradient(name, tensor, inputs, layer, module.training)

    def _hook_gradient(self, name: str, output: torch.Tensor, inputs: Any, layer: Layer, training: bool) -> None:
        self._trained |= training
        self._evaluated |= not training
        source = _gradient_source(output, inputs)
        shape = None if source is output else output.shape

        def hook(gradient: torch.Tensor | None) -> None:
            if gradient is not None and not in_gradient_penalty() and self._receiver.wants_taps():
                self._learned_in_eval |= not training
                self._give(name, gradient if shape is None else gradient.reshape(shape), True, layer)

        source.register_hook(hook)  # type: ignore[no-untyped-call]

    def _give(self, name: str, tensor: Any, grad: bool, layer: Layer) -> None:
        if is_dtensor(tensor) and not all(placement.is_replicate() for placement in tensor.placements):
            self._warn("DTensor", f"activations: {name!r} is a sharded DTensor. It is left out, and any other such.")
        else:
            self._receiver.tap(name, local_piece(tensor) if is_dtensor(tensor) else tensor, grad, layer)

    def explain_gaps(self, tree: Modules) -> None:
        """After a training pass whose taps were wanted: says once which modules cannot give any."""
        watched = [name for name, _ in tree.modules if name and self._matches(name)]
        hidden = [top for top in tree.compiled if any(not top or f"{name}.".startswith(f"{top}.") for name in watched)]
        if hidden or not self._shown:
            names = hidden if any(hidden) else watched
            listed = ", ".join(map(repr, names[:3])) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
            self._warn(
                "compile",
                f"activations cannot be recorded inside {listed}: module hooks do not run under torch.compile, "
                "TorchScript or DataParallel, and passes under no_grad() are left out. Weights and gradients "
                "are recorded. For activations, run without it.",
            )

    def end_iteration(self) -> None:
        if self._trained and self._evaluated and not self._learned_in_eval:
            self._warn("eval", "activations include a pass in eval() mode. Evaluate under torch.no_grad().")
        self._trained = self._evaluated = self._learned_in_eval = False

    def _warn(self, kind: str, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            warn(message)
