"""The problem file of a gate for named sensors."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from fieldgate.manifest import Strict
from fieldgate.readers.times import duration
from fieldgate_training.gate.schema import AnyGateProblem, GateData, Names
from fieldgate_training.problem import Missing, Range, RelativePath, Unknown

Positive = Annotated[float, Field(gt=0)]


def _is_a_step(step: str | float) -> str | float:
    if (duration(step) if isinstance(step, str) else step) <= 0:
        raise ValueError("a step is above zero")
    return step


Step = Annotated[str | float, AfterValidator(_is_a_step)]


class Data(GateData):
    sensors: Names  # columns, by name or by shell pattern
    tag: str | None = None  # the column of the sensors' names, in a row for each sensor and time
    value: str | None = None  # and that of their readings
    log: RelativePath | None = None  # of operators' actions
    step: Step | None = None  # the frames' interval


class Physics(Strict):
    equation: str | Annotated[list[str], Field(min_length=1)]
    constants: dict[str, float] = {}
    unknowns: dict[str, Unknown] = {}


class Sensor(Strict):
    unit: str | None = None
    range: Range | None = None
    noise: Positive | None = None
    resolution: Positive | None = None  # live readings are rounded to it
    kind: Literal["plain", "angle", "counter"] | None = None  # by default, training finds it


class EverySensor(Sensor):
    missing: Missing = []
    named: dict[str, Sensor] = {}

    def of(self, name: str) -> Sensor:
        """What is said of all sensors, unless this one's own entry says otherwise."""
        shared = {key: getattr(self, key) for key in Sensor.model_fields}
        own = self.named.get(name, Sensor()).model_dump(exclude_unset=True)
        return Sensor(**shared | own)


class SensorsProblem(AnyGateProblem):
    data: Data
    physics: Physics | None = None
    sensor: EverySensor = EverySensor()

    @model_validator(mode="after")
    def _policy_fits(self) -> Self:
        if self.decision.policy != "strict":
            raise ValueError('decision.policy: named sensors have only the "strict" policy')
        if self.data.log and not self.data.time:
            raise ValueError("data.log needs data.time")
        return self
