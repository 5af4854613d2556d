"""Frames, from the JSON and the arrays of /v1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldgate.engine.engine import check_frames
from fieldgate.engine.limits import MAX_FIELDS
from fieldgate.errors import InputError
from fieldgate.gate.model import Gate
from fieldgate.loading import Model
from fieldgate.observe import metrics
from fieldgate.readers.numbers import as_numbers
from fieldgate.server import requests

BY_NAME = "readings must be an object with one number for each sensor's name"

Array = NDArray[Any]


def read_array(array: Array, gate: Gate) -> tuple[Array, bool]:
    """A batch, and whether it was sent as a single frame."""
    frames = gate.batch(array)
    return frames, len(frames) == 1 and (array.ndim < frames.ndim or len(array) != 1)


def read_frames(document: Any, gate: Gate) -> tuple[Array, bool]:
    requests.Frames.check_keys(document)
    if "fields" in document:
        shape = _grid_shape(gate, "fields")
        array = as_numbers(document["fields"], "fields")
        if array.shape == shape:  # otherwise two plain grids could pass for one of two components
            raise InputError(
                f'"fields" takes a list of fields of shape {shape}; one goes in "field"'
            )
        return gate.batch(array), False
    readings = document.get("readings")
    if not isinstance(readings, list):
        return stack_frames([document], gate), True
    check_frames(gate, len(readings), MAX_FIELDS)
    if not all(isinstance(each, dict) for each in readings):
        raise InputError('"readings" takes an object of readings by name, or a list of those')
    return _named(gate, readings) if readings else np.empty(0), False


def stack_frames(documents: list[dict[str, Any]], model: Model) -> Array:
    """Each of the objects has a "field" or "readings"."""
    if any("readings" in each for each in documents):
        return _named(model, [each.get("readings") for each in documents])
    fields = [_one_field(model, each["field"]) for each in documents]
    return np.concatenate(fields) if len(fields) > 1 else fields[0]


def _one_field(model: Model, field: Any) -> Array:
    shape = _grid_shape(model, "field")
    array = as_numbers(field, "field")
    frames = model.batch(array)
    if array.shape[1:] == shape or len(frames) != 1:
        raise InputError(f'"field" has shape {array.shape}, not {shape}; several go in "fields"')
    return frames


def _grid_shape(model: Model, key: str) -> tuple[int, ...]:
    if not (isinstance(model, Gate) and model.manifest.grid):
        raise InputError(f'{model.manifest.name} has named sensors: send "readings", not "{key}"')
    return model.manifest.grid.shape


def _named(model: Model, rows: list[Any]) -> Array:
    name = model.manifest.name
    if isinstance(model, Gate) and model.manifest.grid:
        raise InputError(f'{name} is a gate for grids: send "field", not "readings"')
    if not all(isinstance(row, dict) for row in rows):
        raise InputError(BY_NAME)
    ignored = model.ignored.total()
    frames = model.batch(rows if len(rows) > 1 else rows[0])
    if len(frames) != len(rows):
        raise InputError(BY_NAME)
    metrics.IGNORED_KEYS.add(name, amount=model.ignored.total() - ignored)
    return frames
