"""An E-PINN's problem file, and its readings."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fieldgate.epinn.answers import Array
from fieldgate.epinn.manifest import Method
from fieldgate.errors import ProblemError
from fieldgate.manifest import Strict
from fieldgate.readers.files import read_columns
from fieldgate_training.problem import Condition, Coordinate, Problem, Range, RelativePath, Unknown

FEWEST_READINGS = 8
MOST_READINGS = 200_000


class Data(Strict):
    path: RelativePath
    field: str
    variables: dict[str, str] = {}


class Physics(Strict):
    solution: str
    equation: str
    coordinates: Annotated[dict[str, Coordinate], Field(min_length=1, max_length=3)]
    constants: dict[str, float] = {}
    conditions: Annotated[list[Condition], Field(max_length=32)] = []
    unknowns: Annotated[dict[str, Unknown], Field(max_length=32)] = {}


class Sensor(Strict):
    unit: str | None = None
    noise: Annotated[float, Field(gt=0)] | None = None
    range: Range | None = None


class Decision(Strict):
    false_alarm: Annotated[float, Field(ge=1e-12, lt=1)] = 0.01


class Joint(Strict):
    """Settings of `method = "joint"`."""

    steps: Annotated[int, Field(ge=1)] = 20_000
    lambda_kl: Annotated[float, Field(ge=0)] = 0.01
    lambda_r: Annotated[float, Field(gt=0)] = 10  # the paper's 0.1 is for a raw residual


class EpinnProblem(Problem):
    kind: Literal["epinn"]
    method: Method = "staged"
    data: Data
    physics: Physics
    sensor: Sensor = Sensor()
    decision: Decision = Decision()
    joint: Joint = Joint()

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if strangers := sorted(self.data.variables.keys() - self.physics.coordinates.keys()):
            raise ValueError(f"data.variables: {strangers[0]!r} is not a coordinate")
        if "joint" in self.model_fields_set and self.method != "joint":
            raise ValueError('joint: these settings need method = "joint"')
        if self.physics.solution in self.physics.coordinates:
            raise ValueError(f"physics.solution: {self.physics.solution!r} is declared twice")
        if len(set(self.columns.values())) < len(self.columns):
            raise ValueError("data: the field and each coordinate need a column of their own")
        return self

    @property
    def columns(self) -> dict[str, str]:
        """The data's name for each coordinate, and last for the solution."""
        names = {name: self.data.variables.get(name, name) for name in self.physics.coordinates}
        return names | {self.physics.solution: self.data.field}


@dataclass(frozen=True)
class Readings:
    points: Array
    values: Array
    missing: int = 0  # rows of the file that were left out


def load_readings(problem: EpinnProblem) -> Readings:
    names = list(problem.columns.values())
    columns = read_columns(problem.data.path, names)
    table = np.stack([columns[name] for name in names], axis=1)
    limits = {
        f"physics.coordinates.{k}.range": c.range for k, c in problem.physics.coordinates.items()
    }
    limits["sensor.range"] = problem.sensor.range or (-1e100, 1e100)
    for name, column, (key, (low, high)) in zip(names, table.T, limits.items(), strict=True):
        rounding = 1e-6 * (high - low) if key != "sensor.range" else 0
        outside = (column < low - min(rounding, 1e-6 * abs(low))) | (column > high + rounding)
        if outside.any():
            row = int(outside.argmax())
            raise ProblemError(
                f"{key}: reading {row + 1} has {name} = {column[row]:.12g}, "
                f"outside [{low:.12g}, {high:.12g}]"
            )
    complete = table[~np.isnan(table).any(axis=1)]
    fewest = FEWEST_READINGS + len(problem.physics.unknowns)
    if not fewest <= len(complete) <= MOST_READINGS:
        raise ProblemError(
            f"data.path: {len(complete):,} complete readings; "
            f"this problem takes from {fewest} to {MOST_READINGS:,}"
        )
    if np.ptp(complete[:, -1]) == 0:
        raise ProblemError(f"data.field: every reading of {names[-1]} is the same; is it stuck?")
    if problem.sensor.range is None:
        _refuse_placeholders(table[:, -1], names[-1])
    return Readings(complete[:, :-1], complete[:, -1], len(table) - len(complete))


def _refuse_placeholders(values: Array, name: str) -> None:
    """A logger's −9999 would set the scale of the whole fit, and so hide all else."""
    ranked = np.sort(values[~np.isnan(values)])
    low, high = ranked[len(ranked) // 50 + 1], ranked[-len(ranked) // 50 - 1]
    distance = np.maximum(low - values, values - high)
    if high > low and np.nanmax(distance) > 100 * (high - low):
        row = int(np.nanargmax(distance))
        raise ProblemError(
            f"data.field: reading {row + 1} has {name} = {values[row]:.12g}, far from the rest; "
            "leave it blank if it marks a gap, or state sensor.range if it is real"
        )
