"""The parts of a problem file that both kinds of model share, and its reader."""

import tomllib
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import available_timezones

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from fieldgate.errors import ProblemError, name_faulty_keys
from fieldgate.manifest import Name, Strict
from fieldgate.readers.cleaning import likely_sentinel
from fieldgate.readers.numbers import Array
from fieldgate.readers.stored import Dates, Options
from fieldgate.readers.times import parse_date, time_unit


def _beside_problem(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "") / path


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("a range is [low, high], with low below high")
    return ends


def _iso_date(value: Any) -> Any:
    text = value.isoformat() if isinstance(value, date) else value
    if not isinstance(text, str) or parse_date(text) is None:
        raise ValueError("expected a date, such as 2024-03-05T10:00:00")
    return text


def _known_zone(name: str) -> str:
    if name not in available_timezones():
        raise ValueError(f'{name[:40]!r} is not the name of a time zone, as "Europe/Oslo" is')
    return name


RelativePath = Annotated[Path, AfterValidator(_beside_problem)]
Range = Annotated[tuple[float, float], AfterValidator(_rising)]
Missing = Annotated[list[float], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]


class DataFile(Strict):
    """The keys of [data] that say how to read the file."""

    path: RelativePath
    encoding: str | None = None
    dates: Dates | None = None
    sheet: str | None = None
    zone: Annotated[str, AfterValidator(_known_zone)] | None = None  # of dates that name none

    @property
    def options(self) -> Options:
        return Options(self.encoding, self.dates, self.sheet, zone=self.zone)


class Coordinate(Strict):
    range: Range
    scale: Literal["linear", "log"] = "linear"
    unit: str | None = None
    origin: Annotated[str, BeforeValidator(_iso_date)] | None = None  # the date at which it is 0

    @model_validator(mode="after")
    def _origin_has_a_unit(self) -> Self:
        if self.origin and not time_unit(self.unit):
            raise ValueError('an origin needs a unit of time, such as unit = "minutes"')
        return self

    @model_validator(mode="after")
    def _log_is_positive(self) -> Self:
        if self.scale == "log" and self.range[0] <= 0:
            raise ValueError("the range of a log-scaled coordinate is above zero")
        return self


class Condition(Strict):
    at: Literal["boundary"] | dict[str, float]
    equation: str


class Unknown(Strict):
    guess: float | None = None
    positive: bool = False

    @model_validator(mode="after")
    def _guess_has_its_sign(self) -> Self:
        if self.positive and self.guess is not None and self.guess <= 0:
            raise ValueError("the guess for a positive unknown is above zero")
        return self


class Problem(Strict):
    kind: str
    name: Name


P = TypeVar("P", bound=Problem)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ProblemError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise ProblemError(f"{path} is not TOML in UTF-8: {error}") from error


def read_problem(path: Path, schema: type[P]) -> P:
    try:
        return schema.model_validate(read_toml(path), context=path.parent)
    except ValidationError as error:
        raise ProblemError(f"{path}: {name_faulty_keys(error)}") from error


def refuse_sentinel(values: Array, name: str, real: tuple[float, float] | None = None) -> None:
    """A logger's −9999 would set the scale of the training, unless `real` says it is a reading."""
    value = likely_sentinel(values)
    if value is not None and not (real and real[0] <= value <= real[1]):
        first = np.argwhere(np.isclose(values, value))[0, 0]
        place = f"reading {first + 1}" if values.ndim == 1 else f"field {first}"
        raise ProblemError(
            f"{place} has {name} = {value:.9g}, far from the rest. If that marks a gap, "
            f"set sensor.missing = [{value:.9g}]; if it is real, give a sensor.range that holds it"
        )
