"""A gate's answer for one field. `orjson.dumps` of a verdict is its JSON form."""

from dataclasses import dataclass

from fieldgate.decision import Decision


@dataclass
class Physics:
    score: float | None  # None where no finite score exists
    threshold: float
    possible: bool | None  # None unless the test of possibility ran and could decide


@dataclass
class Uncertainty:
    entropy: float
    threshold: float
    probabilities: dict[str, float]


@dataclass
class ModelId:
    name: str
    version: str


@dataclass
class Verdict:
    decision: Decision
    label: str | None
    detail: str | None
    physics: Physics
    uncertainty: Uncertainty | None  # None where stage 2 did not run or gave no finite answer
    model: ModelId


@dataclass
class Suspect:
    row: int
    col: int
    component: str
    observed: float | None  # None where the reading is infinite
    expected: float | None


@dataclass
class ExplainedVerdict(Verdict):
    suspects: list[Suspect]  # worst first
    reconstruction: list[list[float]] | list[list[list[float]]] | None
