"""A safety gate for sensor pipelines: physics violation, model uncertainty or a label."""

from fieldgate.decision import Decision
from fieldgate.errors import FieldgateError
from fieldgate.gate.model import Gate
from fieldgate.gate.verdict import Verdict
from fieldgate.loading import load

__all__ = ["Decision", "FieldgateError", "Gate", "Verdict", "load"]
