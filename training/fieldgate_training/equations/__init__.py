"""The equation language of problem files, and the systems of equations written in it."""

from fieldgate_training.equations.language import Expr, Language

__all__ = ["Expr", "Language"]
