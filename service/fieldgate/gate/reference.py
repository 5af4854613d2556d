"""Fields stored in a bundle with their results, against which each start-up checks its device."""

import io

import numpy as np

from fieldgate.errors import BundleError, DeviceError
from fieldgate.gate.graphs import Graphs
from fieldgate.gate.rule import Floats

REFERENCE = "reference.npz"
TOLERANCE = 0.005  # for scores, whose threshold is near 1, and for probabilities
GAP_EVERY = 37  # sensors


def make_reference(fields: Floats, graphs: Graphs) -> bytes:
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, fields=fields, **_results(fields, graphs))
    return file.getvalue()


def check_reference(stored: bytes | None, graphs: Graphs) -> None:
    if stored is None:
        raise BundleError(f"the bundle lacks {REFERENCE}")
    reference = np.load(io.BytesIO(stored), allow_pickle=False)
    for name, ours in _results(reference["fields"], graphs).items():
        if not np.allclose(ours, reference[name], TOLERANCE, TOLERANCE, equal_nan=True):
            raise DeviceError(f"this device's {name} differ from the bundle's reference")


def _results(fields: Floats, graphs: Graphs) -> dict[str, Floats]:
    present = np.arange(fields.size).reshape(fields.shape) % GAP_EVERY != GAP_EVERY // 2
    seen = graphs.inspect(graphs.fill(np.where(present, fields, np.nan)), present)
    results = {"scores": graphs.score(fields), "gap_scores": seen.score, "breaches": seen.breach}
    if graphs.classifies:
        results["probabilities"] = graphs.probabilities(fields)
    return results
