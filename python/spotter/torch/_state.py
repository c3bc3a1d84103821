"""A run's state as plain values, which `torch.load(weights_only=True)`, JSON and distributed checkpoints all take."""

import base64
import json
import struct
from collections.abc import Mapping
from typing import Any

from spotter._messages import ArgumentError, wrong_type

# "state" is one str, since a distributed checkpoint loads only the keys that a new run has too.
StateDict = dict[str, Any]
# The library's form. For each key: a dtype or "text", a shape, and the bytes.
Fields = dict[str, tuple[str, list[int], bytes]]


def encode(iteration: int, state: Fields) -> StateDict:
    fields = {key: (dtype, shape, base64.b64encode(data).decode()) for key, (dtype, shape, data) in state.items()}
    return {"iteration": iteration, "state": json.dumps(fields)}


def decode(saved: Any) -> tuple[int, Fields]:
    if not isinstance(saved, Mapping):
        raise wrong_type("state", saved, "the dictionary that run.state_dict() gave")
    try:
        iteration, fields = int(saved["iteration"]), json.loads(saved.get("state", "{}"))
        state = {
            key: (str(dtype), [int(extent) for extent in shape], base64.b64decode(data))
            for key, (dtype, shape, data) in fields.items()
        }
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ArgumentError("The state is not a run's. Pass the dictionary that run.state_dict() gave.") from error
    if not 0 <= iteration < 2**53:
        raise ArgumentError(f"The state's iteration is {iteration}. Pass the number of iterations so far.")
    return iteration, state or progress_only(iteration)


def progress_only(iteration: int, run_id: str = "") -> Fields:
    """Continues the count of iterations, while every extension starts afresh."""
    if iteration == 0:
        return {}
    counts = {"iteration": iteration, "examples": iteration, "epoch_size": 0}
    state: Fields = {f"progress/{key}": ("int64", [], struct.pack("q", count)) for key, count in counts.items()}
    state["progress/elapsed_time"] = ("float64", [], struct.pack("d", 0))
    return state | {"frozen": ("text", [], b"\n"), "spotter_run_id": ("text", [], run_id.encode())}
