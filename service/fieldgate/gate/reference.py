"""Fields stored in a bundle with their results, against which each start-up checks its device."""

import io
from collections.abc import Callable

import numpy as np

from fieldgate.errors import BundleError, DeviceError
from fieldgate.gate.rule import Floats

REFERENCE = "reference.npz"
TOLERANCE = 0.005  # for scores, whose threshold is near 1, and for probabilities

Results = Callable[[Floats], dict[str, Floats]]


def make_reference(fields: Floats, results: Results) -> bytes:
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, fields=fields, **results(fields))
    return file.getvalue()


def check_reference(stored: bytes | None, results: Results, ignored: list[str]) -> None:
    if stored is None:
        raise BundleError(f"the bundle lacks {REFERENCE}")
    reference = np.load(io.BytesIO(stored), allow_pickle=False)
    for name, ours in results(reference["fields"]).items():
        is_stored = name in reference and name not in ignored
        if is_stored and not np.allclose(
            ours, reference[name], TOLERANCE, TOLERANCE, equal_nan=True
        ):
            raise DeviceError(f"this device's {name} differ from the bundle's reference")
