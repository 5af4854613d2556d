"""An E-PINN's problem file."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from fieldgate.epinn.manifest import Method
from fieldgate.epinn.signals import Hold
from fieldgate.manifest import Strict
from fieldgate_training import problem
from fieldgate_training.problem import Condition, Coordinate, DataFile, Missing, Problem, Range

Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Noise = Annotated[float, Field(gt=0)]


class Input(Strict):
    column: str
    hold: Hold | None = None  # by default the readings choose


class Data(DataFile):
    field: str | Annotated[dict[str, str], Field(min_length=1)]
    variables: dict[str, str] = {}
    inputs: dict[
        str, Annotated[Input, BeforeValidator(lambda v: {"column": v} if isinstance(v, str) else v)]
    ] = {}
    group: str | None = None  # the column that names each row's experiment
    sigma: str | dict[str, str] | None = None
    keep_copies: bool = False


class Periodic(Strict):
    periodic: str


def _condition(value: Any) -> Condition | Periodic:
    periodic = isinstance(value, Periodic) or (isinstance(value, dict) and "periodic" in value)
    return Periodic.model_validate(value) if periodic else Condition.model_validate(value)


class Unknown(problem.Unknown):
    range: Range | None = None
    varies: Annotated[Names, Field(min_length=1)] | None = None
    cells: Annotated[int, Field(ge=1, le=400)] | None = None  # of a field, along each axis
    per_group: bool = False

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        low, high = self.bounds
        if low >= high:
            raise ValueError("the range of a positive unknown reaches above zero")
        if self.guess is not None and not low <= self.guess <= high:
            raise ValueError("the guess lies outside the range")
        if self.cells and (not self.varies or self.cells ** len(self.varies) > 900):
            raise ValueError("cells is for an unknown that varies, and gives it at most 900 in all")
        if self.per_group and self.varies:
            raise ValueError("per_group is for a constant; an unknown that varies is shared")
        return self

    @property
    def cells_along(self) -> int:
        return self.cells or {1: 24, 2: 12}.get(len(self.varies or ()), 4)

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.range or (-math.inf, math.inf)
        return max(low, 0) if self.positive else low, high


class Physics(Strict):
    solution: Annotated[Names, Field(min_length=1, max_length=32)]
    equation: str | list[str]
    coordinates: Annotated[dict[str, Coordinate], Field(min_length=1, max_length=3)]
    constants: dict[str, float] = {}
    conditions: Annotated[
        list[Annotated[Condition | Periodic, PlainValidator(_condition)]], Field(max_length=64)
    ] = []
    unknowns: Annotated[dict[str, Unknown], Field(max_length=32)] = {}
    derived: Annotated[dict[str, str], Field(max_length=32)] = {}

    @property
    def fields(self) -> dict[str, Unknown]:
        return {name: unknown for name, unknown in self.unknowns.items() if unknown.varies}


class OneSensor(Strict):
    unit: str | None = None
    noise: Noise | None = None
    range: Range | None = None


class Sensor(OneSensor):
    missing: Missing = []
    noise_model: Literal["auto", "constant", "lognormal"] = "auto"
    named: dict[str, OneSensor] = {}


class Decision(Strict):
    false_alarm: Annotated[float, Field(ge=1e-12, lt=1)] = 0.01


class Joint(Strict):
    """Settings of `method = "joint"`."""

    widths: Annotated[
        list[Annotated[int, Field(ge=1, le=64)]], Field(min_length=1, max_length=6)
    ] = [12, 12, 12]
    points: Annotated[int, Field(ge=10, le=20_000)] = 500  # at which each equation is imposed
    steps: Annotated[int, Field(ge=1)] = 2500
    learning_rate: Annotated[float, Field(gt=0)] = 1e-3
    lambda_kl: Annotated[float, Field(ge=0)] = 0.01
    lambda_r: Annotated[float, Field(gt=0)] = 300  # the paper's 0.1 is for a raw residual


class EpinnProblem(Problem):
    kind: Literal["epinn"]
    method: Method = "staged"
    data: Data | None = None  # a forward problem has none
    physics: Physics
    sensor: Sensor = Sensor()
    decision: Decision = Decision()
    joint: Joint = Joint()

    @model_validator(mode="after")
    def _physics_agrees(self) -> Self:
        physics = self.physics
        count = 1 if isinstance(physics.equation, str) else len(physics.equation)
        if count != len(physics.solution):
            raise ValueError(
                f"physics.equation: there are {count} for {len(physics.solution)} solutions, and "
                "each solution needs one. A function with none is an unknown that `varies`"
            )
        for name in physics.solution:
            if name in physics.coordinates:
                raise ValueError(f"physics.solution: {name!r} is declared twice")
        for name, unknown in physics.fields.items():
            _refuse_strangers(
                f"physics.unknowns.{name}.varies", unknown.varies, physics.coordinates
            )
            if len(set(unknown.varies or ())) < len(unknown.varies or ()):
                raise ValueError(f"physics.unknowns.{name}.varies: it names a coordinate twice")
        for number, each in enumerate(physics.conditions):
            if isinstance(each, Periodic):
                key = f"physics.conditions.{number}.periodic"
                _refuse_strangers(key, [each.periodic], physics.coordinates)
        if twice := physics.derived.keys() & physics.unknowns.keys():
            raise ValueError(f"physics.derived: {min(twice)!r} is declared twice")
        outputs = [*physics.solution, *physics.fields]
        _refuse_strangers("sensor.named", self.sensor.named, outputs, "a solution")
        return self

    @model_validator(mode="after")
    def _data_agrees(self) -> Self:
        data = self.data
        physics = self.physics
        if data is None:
            if physics.unknowns:
                raise ValueError("data: unknowns need readings. Without any, give each a value")
            return self
        if isinstance(data.field, str) and len(physics.solution) > 1:
            example = f'{{ {physics.solution[0]} = "{data.field}" }}'
            raise ValueError(f"data.field: say which solution it measures, as field = {example}")
        _refuse_strangers("data.variables", data.variables, physics.coordinates)
        _refuse_strangers("data.field", self.measured, physics.solution, "a solution")
        _refuse_strangers("data.sigma", self.sigmas, self.measured, "a measured solution")
        if len({*self.columns.values(), data.group}) <= len(self.columns):
            raise ValueError("data: the field, group and coordinates need a column of their own")
        if twice := data.inputs.keys() & self.columns.keys():
            raise ValueError(f"data.inputs: {min(twice)!r} is declared twice")
        for name, unknown in physics.unknowns.items():
            if unknown.per_group and not data.group:
                raise ValueError(f"physics.unknowns.{name}.per_group: it needs data.group")
        if self.sensor.noise_model == "lognormal" and (data.sigma or self.sensor.noise):
            raise ValueError("sensor.noise_model: log-normal noise has no one size to state")
        return self

    @model_validator(mode="after")
    def _method_applies(self) -> Self:
        physics = self.physics
        if "joint" in self.model_fields_set and self.method != "joint":
            raise ValueError('joint: these settings need method = "joint"')
        periodic = any(isinstance(each, Periodic) for each in physics.conditions)
        beyond = not self.data or self.data.group or physics.fields or periodic
        if self.method == "joint" and (beyond or self.sensor.noise_model != "auto"):
            raise ValueError(
                "method: the joint fit needs readings, and takes no groups, unknown fields, "
                "periodic conditions or sensor.noise_model. Leave the key out"
            )
        return self

    @property
    def inputs(self) -> dict[str, Input]:
        return self.data.inputs if self.data else {}

    @property
    def measured(self) -> dict[str, str]:
        """The data's name for each measured solution, in the order of the solutions."""
        field = self.data.field if self.data else {}
        if isinstance(field, str):
            return {self.physics.solution[0]: field}
        return {name: field[name] for name in self.physics.solution if name in field} | field

    @property
    def sigmas(self) -> dict[str, str]:
        """The column of standard deviations for each solution that has one."""
        sigma = self.data.sigma if self.data else None
        return dict.fromkeys(self.measured, sigma) if isinstance(sigma, str) else sigma or {}

    @property
    def columns(self) -> dict[str, str]:
        """The data's name for each coordinate, and then for each measured solution."""
        variables = self.data.variables if self.data else {}
        return {
            name: variables.get(name, name) for name in self.physics.coordinates
        } | self.measured

    def sensor_of(self, name: str) -> OneSensor:
        """The keys under `sensor.named`, and for a solution that is read, those for all sensors."""
        shared = name in (self.measured or self.physics.solution)
        keys = self.sensor.model_dump(include=set(OneSensor.model_fields)) if shared else {}
        own = self.sensor.named.get(name, OneSensor()).model_dump(exclude_none=True)
        return OneSensor(**keys | own)


def _refuse_strangers(key: str, names: Any, known: Any, kind: str = "a coordinate") -> None:
    if strangers := sorted(set(names) - set(known)):
        raise ValueError(f"{key}: {strangers[0]!r} is not {kind}; there are {', '.join(known)}")
