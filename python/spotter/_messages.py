"""Spotter's exceptions, notices and warnings."""

import sys
import warnings


class Error(Exception):
    """The base of the errors that Spotter's library raises."""


class ArgumentError(Error, ValueError):
    """A value or a call that Spotter cannot use. The message says what to pass."""


class FileError(Error, OSError):
    """A file could not be read or written, or belongs to another run."""


class DeviceError(Error, RuntimeError):
    """A GPU failed, or cannot be used."""


class NonNumberError(Error, FloatingPointError):
    """`FailOnNonNumber` found a NaN or an infinity."""


def print_notice(message: bytes) -> None:
    """Prints one of the library's notices where Python's go, so that a notebook shows it."""
    print("spotter:", message.decode(errors="backslashreplace"), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    # Most come from inside a hook, where no frame is the user's own.
    warnings.warn(f"spotter: {message}", stacklevel=2)


def wrong_type(name: str, value: object, wanted: str) -> TypeError:
    return TypeError(f"{name} is of type {type(value).__name__}. Pass {wanted}.")
