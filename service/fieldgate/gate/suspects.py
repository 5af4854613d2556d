"""Which sensors disagree with the rest of their field, and what they should have read."""

import math

import numpy as np
from numpy.typing import NDArray

from fieldgate.gate.graphs import Graphs, Inspection
from fieldgate.gate.judging import departure
from fieldgate.gate.manifest import Grid
from fieldgate.gate.rule import Floats
from fieldgate.gate.verdict import Suspect

MOST_SUSPECTS = 10
MOST_SET_ASIDE = 0.05  # of the sensors


def reconstruct(
    graphs: Graphs, readings: Floats, impossible: NDArray[np.bool_], seen: Inspection | None
) -> tuple[Floats, Floats]:
    """Each field's reconstruction in the user's units, and each reading's misfit.

    A bad reading drags the reconstruction towards itself, and so casts doubt on its neighbours.
    The worst readings are therefore set aside, and the field is reconstructed from the others.
    `seen` is the fields' first inspection, where they have had one.
    """
    centred = graphs.centre(np.where(impossible, np.nan, readings))
    seen = seen or _inspect(graphs, centred)
    misfit = departure(centred, seen.reconstruction, seen.tolerance).reshape(len(centred), -1)
    rank = -math.ceil(MOST_SET_ASIDE * misfit.shape[1])
    bar = np.maximum(misfit.max(1) / 2, np.partition(misfit, rank)[:, rank]).clip(min=1)
    aside = (misfit >= bar[:, None]).reshape(centred.shape)
    if (again := aside.any((1, 2, 3))).any():
        second = _inspect(graphs, np.where(aside, np.nan, centred)[again])
        seen.reconstruction[again], seen.tolerance[again] = second.reconstruction, second.tolerance
    misfit = departure(centred, seen.reconstruction, seen.tolerance)
    return seen.reconstruction + graphs.offset, np.where(impossible, np.inf, misfit)


def suspects(
    grid: Grid, readings: Floats, expected: Floats, misfit: Floats, rejected: bool
) -> list[Suspect]:
    """One field's readings beyond their tolerance, worst first; at least one if rejected."""
    flat = misfit.ravel()
    beyond = np.flatnonzero(flat > 1)
    if rejected and not len(beyond):
        beyond = flat.argmax(0, keepdims=True)
    chosen = beyond[np.argsort(-flat[beyond], kind="stable")[:MOST_SUSPECTS]]
    where = np.unravel_index(chosen, misfit.shape)
    columns = (*where, readings[where], expected[where])
    return [
        Suspect(row, col, grid.components[component], _finite(observed), _finite(wanted))
        for component, row, col, observed, wanted in zip(
            *(c.tolist() for c in columns), strict=True
        )
    ]


def _inspect(graphs: Graphs, centred: Floats) -> Inspection:
    present = ~np.isnan(centred)
    filled = centred.copy()
    if (gappy := ~present.all((1, 2, 3))).any():
        filled[gappy] = graphs.fill(centred[gappy])
    return graphs.inspect(filled, present)


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
