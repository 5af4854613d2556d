"""What an E-PINN's manifest records."""

from typing import Any, Literal

from pydantic import model_validator

from fieldgate.epinn.signals import Hold
from fieldgate.errors import InputError
from fieldgate.gate.layouts import Sensors
from fieldgate.manifest import Manifest, Strict
from fieldgate.timing import Timing

Method = Literal["staged", "joint"]


class Axis(Strict):
    range: tuple[float, float]  # where the equation was imposed
    scale: Literal["linear", "log"]
    readings: tuple[float, float]  # the lowest and highest value at which there was a reading
    unit: str | None = None
    origin: str | None = None  # of a coordinate that is read from dates: the date at which it is 0
    starts: list[float] = []  # or, if each group counts from its own first row, where that was


class Parameter(Strict):
    mean: float
    std: float
    lower: float  # the 95% interval, which is lopsided for a positive unknown
    upper: float
    classical_std: float | None = None  # of least squares, as if the noise were even and white
    # The sides on which the readings set it no limit. That end is only the furthest value tried.
    unbounded: list[Literal["below", "above"]] = []

    @property
    def limits(self) -> str:
        if len(self.unbounded) == 1:
            above = self.unbounded == ["above"]
            return (
                f"it is at least {self.lower:.3g}" if above else f"it is at most {self.upper:.3g}"
            )
        return "any value fits" if self.unbounded else f"it is {self.lower:.3g} to {self.upper:.3g}"


class FitFigures(Strict):
    """How the fit met the readings that it was trained on, in the solution's unit."""

    readings: int
    misfit: float  # root mean square
    systematic_misfit: float  # the part that neighbouring readings share; 0 unless significant
    widening: float  # the factor by which the misfit's pattern widened the unknowns' intervals
    coverage: float  # the share inside the 95% band
    residual: float  # of the equations, relative to the size of the solution


class Solution(Strict):
    """One output of the model: a solution, or an unknown field."""

    unit: str | None = None
    column: str | None = None  # None where nothing measures it
    sensor_range: tuple[float, float] | None = None
    varies: list[str] | None = None  # the coordinates of an unknown field
    fit: FitFigures | None = None
    # `epistemic` above both this and the noise marks a point as extrapolated.
    tolerance: float = 0.0
    lognormal: bool = False  # whether the noise multiplies it, so that its band is lopsided


class SolverCheck(Strict):
    """How the served mean compares with a classical solver's solution at the fitted unknowns."""

    method: str
    difference: float  # the largest, as a share of the solution's standard deviation
    in_noise: float | None  # and in standard deviations of the noise, where there are readings


class Live(Strict):
    """The filter that follows a live plant."""

    start: list[float]  # its mean and covariance before a source's first frame
    inputs: list[float]  # with which it predicts until a source has given its own
    longest_step: float  # in the coordinate's unit
    most_repeats: list[int]  # of each measured solution's reading, before it may be frozen
    time: Timing  # its threshold is the limit of a sound reading's error, in units of σ_p
    # The coordinate is (time − origin) / unit. With no origin, it counts from a source's start.
    origin: float | None
    unit: float


class EpinnManifest(Manifest):
    """`solution`, `unit`, `sensor_range` and `fit` are those of the first measured solution."""

    kind: Literal["epinn"] = "epinn"
    coordinates: dict[str, Axis]  # in the order of a point's columns
    solution: str
    unit: str | None
    columns: dict[str, str]  # what the training data called the coordinates and the solutions
    equation: str  # a line for each
    conditions: list[str]
    constants: dict[str, float]
    parameters: dict[str, Parameter]
    false_alarm: float
    sensor_range: tuple[float, float] | None
    method: Method
    fit: FitFigures
    warnings: list[str]
    solutions: dict[str, Solution]  # in the order of the graph's columns, unknown fields last
    derived: dict[str, Parameter] = {}
    correlations: dict[str, dict[str, float]] = {}  # between the errors of the unknowns
    inputs: dict[str, str] = {}  # the column of each measured input
    holds: dict[str, Hold] = {}  # and what it does between its rows
    group: str | None = None  # the column that names the experiments
    # Each experiment's own constants. For those, `parameters` has the interval of a next one.
    groups: dict[str, dict[str, Parameter]] = {}
    noise_model: str = ""  # in words
    live: Live | None = None  # None unless the equations are ordinary, and in time
    solver_check: SolverCheck | None = None  # None where no classical solver applies

    @model_validator(mode="before")
    @classmethod
    def _one_solution_by_default(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and "solutions" not in keys:
            name = keys.get("solution")
            columns = keys.get("columns")
            if isinstance(name, str) and isinstance(columns, dict):
                own = {key: keys.get(key) for key in ("unit", "sensor_range", "fit")}
                return keys | {"solutions": {name: own | {"column": columns.get(name)}}}
        return keys

    @property
    def outputs(self) -> list[str]:
        return list(self.solutions)

    @property
    def several(self) -> bool:
        return len(self.solutions) > 1

    @property
    def measured(self) -> list[str]:
        """The solutions whose readings `check` judges."""
        return [name for name, each in self.solutions.items() if each.column] or [self.solution]

    @property
    def time(self) -> Timing:
        """Raises an InputError unless the model has streams."""
        if self.live is None:
            raise InputError(
                f"{self.name} cannot judge a stream. That needs ordinary differential equations in "
                "time that were fitted to readings, and an older model must be trained again; "
                "or use check"
            )
        return self.live.time

    @property
    def sensors(self) -> Sensors:
        """What a frame of a stream holds: the measured solutions, and then the inputs."""
        measured = [self.solutions[name] for name in self.measured]
        blank = [None] * len(self.inputs)
        return Sensors(
            names=[*self.measured, *self.inputs],
            units=[*(each.unit for each in measured), *blank],
            ranges=[*(each.sensor_range for each in measured), *blank],
            columns=[*(self.columns[name] for name in self.measured), *self.inputs.values()],
            other_columns=[*self.coordinates, *self.time.column, *filter(None, [self.group])],
        )
