"""A problem's fields, labels, groups and coefficients, read and checked."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fieldgate.errors import ProblemError, note
from fieldgate.gate.layouts import Grid
from fieldgate.manifest import Dimension
from fieldgate.readers.cleaning import distinct_fields, likely_sentinel, without_sentinels
from fieldgate.readers.fields import Fields, read_fields
from fieldgate.readers.frames.orientation import same_axis
from fieldgate.readers.grids import LONGEST_SIDE, SHORTEST_SIDE
from fieldgate.readers.numbers import as_numbers
from fieldgate.readers.tables.table import time_names
from fieldgate.readers.times import Times
from fieldgate_training.gate.schema import Classifier, GateProblem
from fieldgate_training.problem import refuse_sentinel

Array = NDArray[Any]
SIDES = range(SHORTEST_SIDE, LONGEST_SIDE + 1)
FEW_FIELDS = 0.02  # with a sentinel; screening drops so few as faulty


@dataclass(frozen=True)
class Timeline:
    """Every field of a file as it was sent, with those that are copies."""

    times: Times
    groups: Array | None
    originals: Array  # the position of the first field with the same readings


@dataclass(frozen=True)
class Dataset:
    grid: Grid
    readings: Array  # (n, components, rows, cols), in the user's units, with NaN for gaps
    positions: Array  # of each field in its file
    labels: list[str]  # the class names
    classes: Array | None  # an index into `labels` for each field
    groups: Array | None
    coefficients: dict[str, Array]  # each (n, rows, cols) or (n, 1, 1)
    fixed: dict[str, Array]  # coefficients that all fields share, each (rows, cols)
    times: Times | None = None  # of each field, where the problem names them
    timeline: Timeline | None = None
    dimensions: list[Dimension] = field(default_factory=list)  # as the file names them
    units: dict[str, str] = field(default_factory=dict)  # of each component, as the file has them

    def __len__(self) -> int:
        return len(self.readings)

    def __getitem__(self, chosen: Array | slice) -> Self:
        return replace(
            self,
            readings=self.readings[chosen],
            positions=self.positions[chosen],
            classes=None if self.classes is None else self.classes[chosen],
            groups=None if self.groups is None else self.groups[chosen],
            coefficients={name: values[chosen] for name, values in self.coefficients.items()},
            times=self.times and self.times[chosen],
        )


def read_dataset(problem: GateProblem) -> Dataset:
    data = problem.data
    others = [*filter(None, (data.label, data.group)), *time_names(data.time)]
    shape = tuple(data.shape) if data.shape else None
    fields = read_fields(data.path, shape, data.field, options=data.options, others=others)
    readings = without_sentinels(fields[:], problem.sensor.missing)
    readings = readings[:, None] if readings.ndim == 3 else readings
    if step := problem.sensor.resolution:
        readings = np.round(readings / step) / (1 / step)
    count, _, rows, cols = readings.shape
    if rows not in SIDES or cols not in SIDES:
        raise ProblemError(
            f"data.field: the grid is {rows}×{cols}; each side must be 8 to 1024. Fields "
            "are (n, rows, cols), or (n, components, rows, cols). For a table of many frames, give "
            "data.shape = [rows, cols]"
        )
    if count == 1:
        raise ProblemError(
            f"data.path: this is one field of {rows}×{cols}, and a gate needs many. If it is a "
            "table of many frames, give data.shape = [rows, cols]"
        )
    grid = Grid(rows=rows, cols=cols, components=_component_names(problem, readings.shape[1]))
    _check_sentinel(readings, problem)
    given = _per_field(fields, "label", data.label) if data.label else None
    labels, classes = class_indices(given, data.label, problem.classifier)
    groups = None
    if data.group:
        groups = np.unique(_per_field(fields, "group", data.group), return_inverse=True)[1]
    units = dict(zip(grid.components, [*fields.units] * len(grid.components), strict=False))
    dataset = Dataset(
        grid,
        readings,
        np.arange(count),
        labels,
        classes,
        groups,
        *_read_coefficients(problem, fields),
        times=fields.times(data.time) if data.time else None,
        dimensions=list(fields.dimensions),
        units={name: unit for name, unit in units.items() if unit},
    )
    distinct = distinct_fields(readings)
    if dataset.times:
        first: dict[int, int] = {}
        originals = [first.setdefault(hash(each.tobytes()), k) for k, each in enumerate(readings)]
        dataset = replace(dataset, timeline=Timeline(dataset.times, groups, np.array(originals)))
    if len(distinct) == 1 < count:
        raise ProblemError("data.field: all the training fields are the same; is the feed frozen?")
    return dataset if len(distinct) == count else dataset[distinct]


def in_data_order(problem: GateProblem, data: Dataset) -> GateProblem:
    """The problem with its coordinates in the order in which the file names its axes."""
    if not problem.physics or not data.dimensions:
        return problem
    plane, given = data.dimensions[-2:], problem.physics.coordinates
    for axis in plane:
        if axis.values and isinstance(axis.values[0], float) and axis.values[-1] < axis.values[0]:
            note(
                f"{axis.name} falls in the data, and the equation's coordinates rise from the "
                "first row and column: mind its sign in odd derivatives and in conditions"
            )
    swapped = dict(reversed(given.items()))
    if not any(same_axis(name, axis.name) for name, axis in zip(swapped, plane, strict=True)):
        return problem
    physics = problem.physics.model_copy(update={"coordinates": swapped})
    return problem.model_copy(update={"physics": physics})


def _check_sentinel(readings: Array, problem: GateProblem) -> None:
    for values in readings.swapaxes(0, 1):
        if (value := likely_sentinel(values)) is None:
            continue
        if np.isclose(values, value).any((1, 2)).mean() > FEW_FIELDS:
            refuse_sentinel(values, "a reading", problem.sensor.range)
        else:
            note(f"a few fields hold {value:.9g}; if it marks a gap, add it to sensor.missing")


def _component_names(problem: GateProblem, count: int) -> list[str]:
    if problem.physics and len(problem.physics.solution) != count:
        raise ProblemError(
            f"physics.solution names {len(problem.physics.solution)} components; "
            f"data.field holds {count}"
        )
    for names in (problem.data.field, problem.physics and problem.physics.solution):
        if names and len(names) == count:
            return names
    return ["field"] if count == 1 else [f"component {index}" for index in range(count)]


def _per_field(fields: Fields, key: str, name: str) -> Array:
    values, count = fields.beside(name), len(fields)
    if values.shape not in ((count,), (count, 1)):
        raise ProblemError(
            f"data.{key}: {name!r} has shape {values.shape}; expected one entry for each of the "
            f"{count} fields"
        )
    values = values.ravel()
    if values.dtype.kind in "OU":
        values = np.array(["" if value is None else str(value) for value in values])
        if len(gaps := np.flatnonzero(values == "")):
            raise ProblemError(f"data.{key}: field {gaps[0]} has no {key}")
    if values.dtype.kind == "f":
        if len(gaps := np.flatnonzero(~np.isfinite(values))):
            raise ProblemError(f"data.{key}: field {gaps[0]} has no {key}")
        if (values == values.round()).all():
            return values.astype(np.int64)
    return np.strings.decode(values, "utf-8") if values.dtype.kind == "S" else values


def class_indices(
    values: Array | None, column: str | None, own: Classifier | None
) -> tuple[list[str], Array | None]:
    """The class names, and an index into them for each of the label column's values."""
    if values is None:
        return own.labels if own else [], None
    count = len(values)
    found, classes = np.unique(values, return_inverse=True)
    names = [str(value) for value in found.tolist()]
    if own is None:
        if not 2 <= len(names) <= count / 5:
            raise ProblemError(
                f"data.label: {column!r} has {len(names)} different values in "
                f"{count} fields; a gate needs two classes or more, with several fields in each"
            )
        return names, classes
    if set(names) <= set(own.labels):
        return own.labels, np.array([own.labels.index(name) for name in names])[classes]
    if found.dtype.kind in "iub" and found.min() >= 0 and found.max() < len(own.labels):
        return own.labels, values.astype(np.int64)
    stray = next(name for name in names if name not in own.labels)
    raise ProblemError(f"data.label: {stray!r} is not among classifier.labels")


def _read_coefficients(
    problem: GateProblem, fields: Fields
) -> tuple[dict[str, Array], dict[str, Array]]:
    count, plane = len(fields), fields.shape[-2:]
    own_symbols = problem.physics.solution if problem.physics else []
    coefficients, fixed = {}, {}
    for symbol, name in problem.data.variables.items():
        if symbol in own_symbols:
            raise ProblemError(f"data.variables.{symbol}: the solution is given by data.field")
        values = as_numbers(fields.beside(name), repr(name))
        if not np.isfinite(values).all():
            raise ProblemError(f"data.variables.{symbol}: {name!r} holds NaN or infinity")
        if values.size == 1 or values.shape in (plane, (1, *plane)):
            fixed[symbol] = np.broadcast_to(values.squeeze(), plane)
        elif values.shape == (count,):
            coefficients[symbol] = values.reshape(count, 1, 1)
        elif values.shape == (count, *plane):
            coefficients[symbol] = values
        elif values.shape == (*plane, count):  # as MATLAB's users stack them
            coefficients[symbol] = np.moveaxis(values, -1, 0)
        else:
            raise ProblemError(
                f"data.variables.{symbol}: {name!r} has shape {values.shape}; expected "
                f"{(count, *plane)}, {plane} or {(count,)}"
            )
    return coefficients, fixed
