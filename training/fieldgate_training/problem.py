"""The parts of a problem file that both kinds of model share, and its reader."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, ValidationError, ValidationInfo, model_validator

from fieldgate.errors import ProblemError, name_faulty_keys
from fieldgate.manifest import Name, Strict


def _beside_problem(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "") / path


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("a range is [low, high], with low below high")
    return ends


RelativePath = Annotated[Path, AfterValidator(_beside_problem)]
Range = Annotated[tuple[float, float], AfterValidator(_rising)]


class Coordinate(Strict):
    range: Range
    scale: Literal["linear", "log"] = "linear"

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
