"""The network's own units: each coordinate spans [−1, 1], and the readings have unit variance."""

from dataclasses import dataclass

from fieldgate_training.epinn.problem.domain import Domain


@dataclass(frozen=True)
class Scales(Domain):
    offset: float
    spread: float
