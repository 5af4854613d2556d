"""What an E-PINN's manifest records."""

from typing import Literal

from fieldgate.manifest import Manifest, Strict

Method = Literal["staged", "joint"]


class Axis(Strict):
    range: tuple[float, float]  # where the equation was imposed
    scale: Literal["linear", "log"]
    readings: tuple[float, float]  # the lowest and highest value at which there was a reading
    unit: str | None = None
    origin: str | None = None  # of a coordinate that is read from dates: the date at which it is 0


class Parameter(Strict):
    mean: float
    std: float
    lower: float  # the 95% interval, which is lopsided for a positive unknown
    upper: float


class FitFigures(Strict):
    """How the fit met the readings that it was trained on, in the solution's unit."""

    readings: int
    misfit: float  # root mean square
    systematic_misfit: float  # the part that neighbouring readings share; 0 unless significant
    widening: float  # the factor by which that part widened the unknowns' intervals
    coverage: float  # the share inside the 95% band
    residual: float  # of the equation on fresh points, relative to the size of its terms


class EpinnManifest(Manifest):
    kind: Literal["epinn"] = "epinn"
    coordinates: dict[str, Axis]  # in the order of a point's columns
    solution: str
    unit: str | None
    columns: dict[str, str]  # what the training data called the coordinates and the solution
    equation: str
    conditions: list[str]
    constants: dict[str, float]
    parameters: dict[str, Parameter]
    false_alarm: float
    sensor_range: tuple[float, float] | None
    method: Method
    fit: FitFigures
    warnings: list[str]
