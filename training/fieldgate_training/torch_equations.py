"""Moved to `equations.in_torch`."""

from fieldgate_training.equations.in_torch import evaluate

__all__ = ["evaluate"]
