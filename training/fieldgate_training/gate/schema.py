"""A gate's problem file."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fieldgate.gate.manifest import GridAxis, Policy
from fieldgate.manifest import Strict
from fieldgate_training.problem import (
    Condition,
    Coordinate,
    DataFile,
    Missing,
    Problem,
    Range,
    RelativePath,
    Unknown,
)

Names = Annotated[
    list[str],
    Field(min_length=1),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]
Shape = Annotated[list[Annotated[int, Field(gt=0)]], Field(min_length=2, max_length=3)]
Size = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(gt=0, lt=1)]


class GateData(DataFile):
    label: str | None = None
    label_name: str | None = None  # what people are told that it is of; by default, `label`
    group: str | None = None
    time: Names | None = None  # a column, or one of dates and one of times of day
    variables: dict[str, str] = {}  # the equations' symbols for arrays or columns


class Data(GateData):
    field: Names | None = None  # needless where the file holds one array of grids
    shape: Shape | None = None  # of one field, where the file does not show it


class Coefficient(Unknown):
    varies: bool = False  # over the grid; otherwise it is one number for each field


class Physics(Strict):
    solution: Names
    equation: Names
    coordinates: Annotated[dict[str, Coordinate], Field(min_length=2, max_length=2)]
    layout: Literal["cells", "nodes"] = "cells"
    constants: dict[str, float] = {}
    conditions: list[Condition] = []
    unknowns: dict[str, Coefficient] = {}
    maximum_principle: bool = False
    symmetries: list[str] = []

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if any(axis.scale != "linear" for axis in self.coordinates.values()):
            raise ValueError("coordinates: a gate's grid is evenly spaced, with no log scale")
        known = [*(f"flip-{name}" for name in self.coordinates), "transpose"]
        if unknown := [name for name in self.symmetries if name not in known]:
            raise ValueError(f"symmetries: {unknown[0]!r} is not among {', '.join(known)}")
        if len(self.solution) > 1 and self.symmetries:
            raise ValueError("symmetries need a single component: they would turn a vector's parts")
        if len(self.solution) > 1 and self.maximum_principle:
            raise ValueError("maximum_principle needs a single component")
        return self

    def grid_axes(self, rows: int, cols: int) -> list[GridAxis]:
        axes = []
        for (name, coordinate), count in zip(self.coordinates.items(), (rows, cols), strict=True):
            low, high = coordinate.range
            inset = (high - low) / count / 2 if self.layout == "cells" else 0
            axes.append(
                GridAxis(name=name, first=low + inset, last=high - inset, unit=coordinate.unit)
            )
        return axes


class Sensor(Strict):
    unit: str | None = None
    noise: Size | list[Size] | None = None  # its largest standard deviation, in each component
    range: Range | None = None
    resolution: Annotated[float, Field(gt=0)] | None = None  # live readings are rounded to it
    missing: Missing = []


class Decision(Strict):
    policy: Policy = "strict"
    false_alarm: Share = 0.01
    max_error: Share = 0.001
    reject_cost: Share = 0.3


class Classifier(Strict):
    path: RelativePath
    labels: Annotated[list[str], Field(min_length=2)]
    output: Literal["logits", "probabilities"]


class AnyGateProblem(Problem):
    """What the problem files for grids and for named sensors share."""

    kind: Literal["gate"]
    data: GateData
    physics: Strict | None = None
    decision: Decision = Decision()
    classifier: Classifier | None = None

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if self.data.variables and not self.physics:
            raise ValueError("data.variables names the symbols of a [physics] section")
        if self.classifier and len(set(self.classifier.labels)) < len(self.classifier.labels):
            raise ValueError("classifier.labels holds a label twice")
        return self


class GateProblem(AnyGateProblem):
    data: Data
    physics: Physics | None = None
    sensor: Sensor = Sensor()

    @model_validator(mode="after")
    def _policy_fits(self) -> Self:
        if self.decision.policy == "min-risk" and not self.data.label:
            raise ValueError('decision.policy: "min-risk" needs data.label')
        return self
