"""Which sensors disagree with the rest of their field, and what they should have read."""

import math

import numpy as np

from fieldgate.gate.graphs import Graphs
from fieldgate.gate.inspector import Inspector, Mask
from fieldgate.gate.layouts import Grid
from fieldgate.gate.rule import Floats
from fieldgate.gate.verdict import Fault, Suspect

MOST_SUSPECTS = 10
MOST_SET_ASIDE = 0.05  # of the sensors


def reconstruct(graphs: Graphs, inspector: Inspector, chosen: Mask) -> tuple[Floats, Floats]:
    """The chosen fields' reconstructions in the user's units, and each reading's misfit.

    A bad reading drags the reconstruction towards itself, and so casts doubt on its neighbours.
    The worst readings are therefore set aside, and the field is reconstructed from the others.
    """
    seen = inspector.inspect(chosen)
    expected, misfit = seen.reconstruction + graphs.offset, inspector.misfit(chosen, seen)
    flat = misfit.reshape(len(misfit), -1)
    if (doubtful := flat.max(1) >= 1).any():
        flat, again = flat[doubtful], chosen.copy()
        again[chosen] = doubtful
        rank = -math.ceil(MOST_SET_ASIDE * flat.shape[1])
        bar = np.maximum(flat.max(1) / 2, np.partition(flat, rank)[:, rank]).clip(min=1)
        trusted = inspector.present[again] & (misfit[doubtful] < bar[:, None, None, None])
        rest = Inspector(graphs, np.where(trusted, inspector.fields[again], np.nan))
        second = rest.inspect(np.ones(len(flat), bool))
        expected[doubtful] = second.reconstruction + graphs.offset
        misfit[doubtful] = inspector.misfit(again, second)
    return expected, misfit


def suspects(
    grid: Grid, readings: Floats, expected: Floats, misfit: Floats, rejected: bool
) -> list[Suspect]:
    """One field's readings beyond their tolerance, worst first; at least one if rejected."""
    flat = misfit.ravel()
    beyond = np.flatnonzero(flat > 1)
    if not len(beyond):
        if not rejected:
            return []
        beyond = flat.argmax(0, keepdims=True)
    chosen = beyond[np.argsort(-flat[beyond], kind="stable")[:MOST_SUSPECTS]]
    where = np.unravel_index(chosen, misfit.shape)
    columns = (chosen, readings[where], expected[where], misfit[where])
    return [
        Suspect(
            *grid.place(index),
            _finite(observed),
            _finite(wanted),
            grid.sensor(index),
            Fault.RANGE if math.isinf(distance) else Fault.BIAS,
        )
        for index, observed, wanted, distance in zip(*(c.tolist() for c in columns), strict=True)
    ]


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
