"""A gate's answer for one frame. `orjson.dumps` of a verdict is its JSON form."""

from dataclasses import dataclass, field

from fieldgate.decision import Decision, Fault

Field = list[list[float]] | list[list[list[float]]]
ByName = dict[str, float | None]
Coefficients = dict[str, list[list[float]] | float]  # a grid for one that varies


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
class Suspect:
    row: int | None  # None for a named sensor, as are the next two
    col: int | None
    component: str | None
    observed: float | None  # None where the reading is infinite
    expected: float | None
    sensor: str  # its name, or its place on a grid
    fault: Fault
    since: str | float | None = None  # in a stream, the time at which the fault began
    tied: bool = False  # named only because a fault in it would look the same as another's


@dataclass
class Repaired:
    """A rejected frame with only its suspects replaced, and what the gate then makes of it."""

    decision: Decision
    label: str | None
    field: Field | None = None  # of a grid
    readings: ByName | None = None  # of named sensors


@dataclass
class Verdict:
    decision: Decision
    label: str | None
    detail: str | None
    physics: Physics
    uncertainty: Uncertainty | None  # None where stage 2 did not run or gave no finite answer
    model: ModelId
    missing: int = 0  # sensors without a reading
    suspects: list[Suspect] = field(default_factory=list)  # worst first
    reconstruction: Field | ByName | None = None  # with `explain`: the readings that were expected
    coefficients: Coefficients | None = None  # with `explain`: those that the equation hides
    coefficient_errors: Coefficients | None = None  # one standard error of each
    band: ByName | None = None  # with `explain`: how far from that a sound named sensor may be
    repaired: Repaired | None = None
    drifting: ByName | None = None  # in a stream: a slow offset that is not yet gross
    time: str | float | None = None  # in a stream: ISO 8601 for dates, or the number as given
    history: int | None = None  # in a stream: how many earlier frames it was judged with
