"""A problem's fields, labels, groups and coefficients, read and checked."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fieldgate.errors import ProblemError
from fieldgate.gate.layouts import Grid
from fieldgate.readers.fields import LONGEST_SIDE, read_fields
from fieldgate.readers.files import read_arrays
from fieldgate.readers.numbers import as_numbers
from fieldgate_training.gate.schema import GateProblem

Array = NDArray[Any]
SIDES = range(8, LONGEST_SIDE + 1)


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
        )


def read_dataset(problem: GateProblem) -> Dataset:
    data = problem.data
    readings = read_fields(data.path, None, data.field)[:]
    readings = readings[:, None] if readings.ndim == 3 else readings
    count, _, rows, cols = readings.shape
    if rows not in SIDES or cols not in SIDES:
        raise ProblemError(
            f"data.field: the grid is {rows}×{cols}; each side must be 8 to 256. Fields are "
            "(n, rows, cols), or (n, components, rows, cols)"
        )
    grid = Grid(rows=rows, cols=cols, components=_component_names(problem, readings.shape[1]))
    labels, classes = _read_labels(problem, count)
    groups = None
    if data.group:
        groups = np.unique(_per_field(problem, "group", data.group, count), return_inverse=True)[1]
    coefficients, fixed = _read_coefficients(problem, count, (rows, cols))
    return Dataset(grid, readings, np.arange(count), labels, classes, groups, coefficients, fixed)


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


def _per_field(problem: GateProblem, key: str, name: str, count: int) -> Array:
    values = read_arrays(problem.data.path, [name])[name]
    if values.shape not in ((count,), (count, 1)):
        raise ProblemError(
            f"data.{key}: {name!r} has shape {values.shape}; expected one entry for each of the "
            f"{count} fields"
        )
    values = values.ravel()
    if values.dtype.kind == "f":
        if len(gaps := np.flatnonzero(~np.isfinite(values))):
            raise ProblemError(f"data.{key}: field {gaps[0]} has no {key}")
        if (values == values.round()).all():
            return values.astype(np.int64)
    return np.strings.decode(values, "utf-8") if values.dtype.kind == "S" else values


def _read_labels(problem: GateProblem, count: int) -> tuple[list[str], Array | None]:
    own = problem.classifier
    if not problem.data.label:
        return own.labels if own else [], None
    values = _per_field(problem, "label", problem.data.label, count)
    found, classes = np.unique(values, return_inverse=True)
    names = [str(value) for value in found.tolist()]
    if own is None:
        if not 2 <= len(names) <= count / 5:
            raise ProblemError(
                f"data.label: {problem.data.label!r} has {len(names)} different values in "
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
    problem: GateProblem, count: int, plane: tuple[int, int]
) -> tuple[dict[str, Array], dict[str, Array]]:
    own_symbols = problem.physics.solution if problem.physics else []
    coefficients, fixed = {}, {}
    for symbol, name in problem.data.variables.items():
        if symbol in own_symbols:
            raise ProblemError(f"data.variables.{symbol}: the solution is given by data.field")
        values = as_numbers(read_arrays(problem.data.path, [name])[name], repr(name))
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
