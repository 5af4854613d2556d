"""The equation language of problem files, and the systems of equations written in it."""

from fieldgate_training.equations.language import Expr, Language
from fieldgate_training.equations.system import Equation, System

__all__ = ["Equation", "Expr", "Language", "System"]
