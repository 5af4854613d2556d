"""What a gate's manifest records."""

from typing import Literal

from fieldgate.gate.layouts import Grid, Layout, Sensors
from fieldgate.manifest import Manifest, Strict
from fieldgate.timing import Timing

Policy = Literal["strict", "min-risk"]


class GridAxis(Strict):
    """The coordinate along a grid's rows or columns, at its first sensor and at its last."""

    name: str
    first: float
    last: float
    unit: str | None = None


class PhysicsTest(Strict):
    """One of the tests that give the reason for a rejection."""

    kind: Literal["equation", "condition", "minimum", "noise"]
    text: str = ""  # as the problem file has it


class Thresholds(Strict):
    physics: float
    entropy: float | None  # None without labels
    probability: float  # the least top probability that is accepted: 1 − reject_cost
    missing: float  # the largest share of all sensors that may be missing
    hole: float  # and of those in any one patch of the grid


class Calibration(Strict):
    policy: Policy
    false_alarm: float
    fields: int  # clean fields behind the physics threshold
    dropped: list[int]  # positions in their file of the gross outliers that were screened out
    max_error: float | None  # asked for
    error_bound: float | None  # what the data could show, with 95% confidence
    score_median: float  # of clean fields: a baseline for drift
    uncertainty_rate: float  # the share of clean fields that stage 2 refused
    trained_threshold: float | None = None  # the physics threshold that `calibrate` first replaced
    uncovered: list[str] = []  # labels of no calibration field, for which there is no bound
    recordings: int | None = None  # how many independent fields the error bound rests on


class HeldOut(Strict):
    """Figures on the test split, which neither training nor calibration saw."""

    fields: int
    accepted: float
    stopped_at_stage_1: float
    accuracy: float | None  # among the accepted
    faults_rejected: dict[str, float]
    faults_mislabelled: dict[str, float] = {}  # the shares of frames that got a wrong label


class OwnClassifier(Strict):
    """How to call a user's own ONNX model as stage 2."""

    input_shape: list[int]  # of one field
    input_type: Literal["float16", "float32", "float64"]
    output_index: int
    output: Literal["logits", "probabilities"]
    batched: bool  # False where it takes one field at a time, or a batch changes its answers


class GateManifest(Manifest):
    kind: Literal["gate"] = "gate"
    grid: Grid | None
    sensors: Sensors | None = None  # in place of a grid
    time: Timing | None = None  # None where the gate cannot judge streams
    unit: str | None
    offset: list[float]  # taken from each component or sensor in float64, before float32
    spread: list[float]  # each component's standard deviation in training
    range: tuple[float, float] | None  # a reading outside it is impossible
    labels: list[str]
    own_classifier: OwnClassifier | None
    equation: str | None
    tests_possibility: bool  # whether the physics can tell an unfamiliar field from a faulty one
    thresholds: Thresholds
    calibration: Calibration
    held_out: HeldOut | None
    tests: list[PhysicsTest] = []  # of a grid, in the order of its graph's output
    label_name: str | None = None  # what the labels are of, such as "permeability"
    conditions: list[str] = []
    unknowns: dict[str, float] = {}  # the constants of the equations that training fitted
    axes: list[GridAxis] = []  # of the rows and of the columns, where the problem has coordinates
    coefficients: list[str] = []  # that a grid's gate infers, in the order of its graph's outputs

    @property
    def layout(self) -> Layout:
        layout = self.grid or self.sensors
        assert layout is not None
        return layout

    @property
    def channel_units(self) -> list[str | None]:
        """Of each named sensor or component: as the problem states it, or as its file did."""
        if self.sensors:
            return self.sensors.units
        assert self.grid
        if self.unit and len(self.grid.components) == 1:
            return [self.unit]
        return [self.units.get(name, self.unit) for name in self.grid.components]
