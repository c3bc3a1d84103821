"""Attaches what `run.extend` is given to the library's manager."""

import dataclasses
import inspect
import json
from collections.abc import Callable
from typing import Any

from spotter import _core
from spotter._built_in import ActivationStatistics, BuiltIn
from spotter._extension import Context, Extension, Finding, Tap, Trained, overridden_hooks
from spotter._messages import ArgumentError, wrong_type
from spotter._triggers import as_trigger


@dataclasses.dataclass
class Attachments:
    manager: _core.Manager
    model: Trained
    inside: bool = False
    """Whether a hook of the user's is running. What it does with the model is not training."""
    tap: Tap | None = None
    """The one that the manager is showing."""

    def attach(self, what: Any, given: dict[str, Any]) -> bool:
        """Returns whether it takes taps."""
        if isinstance(what, type):
            raise TypeError(f"extend() was given the class {what.__name__}. Pass an object: {what.__name__}().")
        given = {name: value for name, value in given.items() if value is not None}
        part: _core.BuiltIn | dict[str, Any]
        if isinstance(what, BuiltIn):
            part, options = what._make(), given
            if part.is_reporter() and given:
                raise ArgumentError(f"{type(what).__name__} gets every row, and takes no {next(iter(given))}.")
        elif isinstance(what, Extension):
            hooks = overridden_hooks(what)
            part = {name: self._adapt(name, hook) for name, hook in hooks.items()}
            options = {"name": type(what).__name__, "takes_taps": "on_taps" in hooks, **what.defaults(), **given}
        elif callable(what):
            _check_takes_context(what)
            name = getattr(what, "__name__", type(what).__name__)
            part, options = {"run": self._adapt("run", what)}, {"name": name.strip("<>"), **given}
        else:
            raise wrong_type("extension", what, "a spotter.Extension, a built-in one, or a function of the context")
        trigger, record = (self._trigger(name, options.pop(name, None)) for name in ("trigger", "record"))
        self.manager.extend(part, trigger, record, options)
        return isinstance(what, ActivationStatistics) or bool(options.get("takes_taps"))

    def _trigger(self, name: str, given: Any) -> _core.Trigger | None:
        return None if given is None else as_trigger(name, given)._make(lambda context: Context(context, self.model))

    def _adapt(self, name: str, hook: Callable[..., Any]) -> Callable[..., Any]:
        if name == "state_dict":
            return lambda: json.dumps(hook())
        if name == "load_state_dict":
            return lambda text: hook(json.loads(text))

        def call(context: _core.Context, *arguments: Any) -> None:
            if name == "on_finding":
                arguments = (Finding(*arguments),)
            elif name == "on_taps":
                arguments = ([self.tap],)
            outer, self.inside = self.inside, True
            try:
                hook(Context(context, self.model), *arguments)
            finally:
                self.inside = outer

        return call


def _check_takes_context(function: Callable[..., Any]) -> None:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise TypeError("extend() calls a function with one argument. Pass one such as def f(context).") from None
