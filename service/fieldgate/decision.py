"""The three answers that both kinds of model give."""

from enum import StrEnum


class Decision(StrEnum):
    ACCEPTED = "accepted"
    PHYSICS_VIOLATION = "physics violation"
    MODEL_UNCERTAINTY = "model uncertainty"
