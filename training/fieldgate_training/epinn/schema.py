"""An E-PINN's problem file."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fieldgate.epinn.manifest import Method
from fieldgate.manifest import Strict
from fieldgate_training.problem import (
    Condition,
    Coordinate,
    DataFile,
    Missing,
    Problem,
    Range,
    Unknown,
)


class Data(DataFile):
    field: str
    variables: dict[str, str] = {}
    keep_copies: bool = False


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
    missing: Missing = []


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
