"""Triggers, which say in which iterations an extension runs."""

import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from spotter import _core
from spotter._messages import ArgumentError, wrong_type

if TYPE_CHECKING:
    from spotter._extension import Context


class Trigger:
    """Says when an extension runs. `every` and the functions beside it make one. Each use has its own state."""

    def __init__(self, make: Callable[[Callable[[_core.Context], "Context"]], _core.Trigger]) -> None:
        self._make = make


def _count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise wrong_type(name, value, "a whole number of iterations")
    if not 0 < value < 2**53:
        raise ArgumentError(f"{name} is {value}. Pass a number of iterations, 1 or more.")
    return operator.index(value)


def _fixed(trigger: _core.Trigger) -> Trigger:
    return Trigger(lambda _: trigger)


def as_trigger(name: str, value: Any) -> Trigger:
    """A number stands for `every` of it."""
    return value if isinstance(value, Trigger) else _fixed(_core.Trigger.every(_count(name, value)))


def every(iterations: int | None = None, *, seconds: float | None = None) -> Trigger:
    """Fires at each multiple of `iterations`, or in each iteration that passes a multiple of `seconds` of training."""
    if (iterations is None) == (seconds is None):
        raise TypeError("Pass either every(iterations) or every(seconds=...).")
    if seconds is None:
        return _fixed(_core.Trigger.every(_count("iterations", iterations)))
    if not isinstance(seconds, int | float):
        raise wrong_type("seconds", seconds, "a number")
    return _fixed(_core.Trigger.every_seconds(seconds))


def after(iteration: int) -> Trigger:
    """Fires in this iteration and in every later one."""
    return _fixed(_core.Trigger.after(_count("iteration", iteration)))


def once() -> Trigger:
    """Fires in the run's first iteration."""
    return _fixed(_core.Trigger.once())


def manual_schedule(iterations: Iterable[int]) -> Trigger:
    """Fires in these iterations."""
    return _fixed(_core.Trigger.manual_schedule([_count("An iteration", one) for one in iterations]))


def when(predicate: Callable[["Context"], object]) -> Trigger:
    """Fires when `predicate(context)` is true at the end of an iteration.

    That is known too late to save any work: an extension that samples before the update does so in every iteration.
    """
    if not callable(predicate):
        raise wrong_type("predicate", predicate, "a function of the context")
    return Trigger(lambda wrap: _core.Trigger.when(lambda context: predicate(wrap(context))))


def any_of(triggers: Iterable[Trigger | int]) -> Trigger:
    """Fires when any of these does."""
    parts = [as_trigger("A trigger", one) for one in triggers]
    return Trigger(lambda wrap: _core.Trigger.any_of([part._make(wrap) for part in parts]))


def min_value(key: str, check: int | None = None) -> Trigger:
    """Fires when `key` is the smallest so far: each time it is reported, or its mean over each `check` iterations."""
    return _best_value(key, check, maximize=False)


def max_value(key: str, check: int | None = None) -> Trigger:
    """As `min_value`, for the greatest."""
    return _best_value(key, check, maximize=True)


def _best_value(key: str, check: int | None, maximize: bool) -> Trigger:
    if not isinstance(key, str):
        raise wrong_type("key", key, 'a str, such as "validation/loss"')
    return _fixed(_core.Trigger.best_value(key, maximize, None if check is None else _count("check", check)))
