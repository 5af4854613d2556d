"""The problem file of a gate for named sensors."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fieldgate.manifest import Strict
from fieldgate_training.gate.schema import Classifier, Decision, Names
from fieldgate_training.problem import DataFile, Missing, Problem, Range, Unknown

Positive = Annotated[float, Field(gt=0)]


class Data(DataFile):
    sensors: Names  # columns, by name or by shell pattern
    time: Names | None = None  # a column, or one of dates and one of times of day
    label: str | None = None
    label_name: str | None = None
    group: str | None = None
    variables: dict[str, str] = {}  # a symbol for a column whose name is none


class Physics(Strict):
    equation: str | Annotated[list[str], Field(min_length=1)]
    constants: dict[str, float] = {}
    unknowns: dict[str, Unknown] = {}


class Sensor(Strict):
    unit: str | None = None
    range: Range | None = None
    noise: Positive | None = None
    resolution: Positive | None = None  # live readings are rounded to it


class EverySensor(Sensor):
    missing: Missing = []
    named: dict[str, Sensor] = {}

    def of(self, name: str) -> Sensor:
        """What is said of all sensors, unless this one's own entry says otherwise."""
        shared = {key: getattr(self, key) for key in Sensor.model_fields}
        own = self.named.get(name, Sensor()).model_dump(exclude_unset=True)
        return Sensor(**shared | own)


class SensorsProblem(Problem):
    kind: Literal["gate"]
    data: Data
    physics: Physics | None = None
    sensor: EverySensor = EverySensor()
    decision: Decision = Decision()
    classifier: Classifier | None = None

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if self.data.variables and not self.physics:
            raise ValueError("data.variables names the symbols of a [physics] section")
        if self.decision.policy != "strict":
            raise ValueError('decision.policy: named sensors have only the "strict" policy')
        if self.classifier and len(set(self.classifier.labels)) < len(self.classifier.labels):
            raise ValueError("classifier.labels holds a label twice")
        return self
