"""A safety gate for sensor pipelines: physics violation, model uncertainty or a label."""

from fieldgate.decision import Decision
from fieldgate.epinn.answers import Prediction, Predictions, Reading, Readings
from fieldgate.epinn.model import Epinn
from fieldgate.errors import FieldgateError, InputNote
from fieldgate.gate.model import Gate
from fieldgate.gate.verdict import Verdict
from fieldgate.loading import load

__all__ = [
    "Decision",
    "Epinn",
    "FieldgateError",
    "Gate",
    "InputNote",
    "Prediction",
    "Predictions",
    "Reading",
    "Readings",
    "Verdict",
    "load",
]
