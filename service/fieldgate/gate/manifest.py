"""What a gate's manifest records."""

from typing import Literal

from fieldgate.manifest import Manifest, Strict

Policy = Literal["strict", "min-risk"]


class Grid(Strict):
    rows: int
    cols: int
    components: list[str]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one field as users send it."""
        plane = (self.rows, self.cols)
        return plane if len(self.components) == 1 else (len(self.components), *plane)


class Thresholds(Strict):
    physics: float
    entropy: float | None  # None without labels
    probability: float  # the least top probability that is accepted: 1 − reject_cost
    missing: float  # the largest share of sensors that may be missing


class Calibration(Strict):
    policy: Policy
    false_alarm: float
    fields: int  # clean fields behind the physics threshold
    dropped: list[int]  # positions in their file of the gross outliers that were screened out
    max_error: float | None  # asked for
    error_bound: float | None  # what the data could show, with 95% confidence
    score_median: float  # of clean fields: a baseline for drift
    uncertainty_rate: float  # the share of clean fields that stage 2 refused


class HeldOut(Strict):
    """Figures on the test split, which neither training nor calibration saw."""

    fields: int
    accepted: float
    stopped_at_stage_1: float
    accuracy: float | None  # among the accepted
    faults_rejected: dict[str, float]


class GateManifest(Manifest):
    kind: Literal["gate"] = "gate"
    grid: Grid
    unit: str | None
    offset: list[float]  # taken from each component in float64, before the graphs' float32
    labels: list[str]
    equation: str | None
    thresholds: Thresholds
    calibration: Calibration
    held_out: HeldOut | None
