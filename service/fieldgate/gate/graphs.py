"""A gate's ONNX graphs, behind typed calls. Fields are (n, components, rows, cols)."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldgate.errors import BundleError
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.own_classifier import own_probabilities
from fieldgate.gate.rule import Floats
from fieldgate.runtime import Device, Graph

SCORE = "score.onnx"
FILL = "fill.onnx"
INSPECT = "inspect.onnx"
CLASSIFIER = "classifier.onnx"


class Inspection(NamedTuple):
    score: Floats  # from the sensors that are present
    breach: Floats  # (n, tests): each test of possibility as a multiple of its limit
    missing: Floats
    hole: Floats
    reconstruction: Floats
    tolerance: Floats  # how far each reading of a clean field may be from the reconstruction


class Graphs:
    """All but `centre` take and give fields from which the manifest's offset has been taken."""

    def __init__(self, manifest: GateManifest, files: Mapping[str, bytes], device: Device) -> None:
        needed = [SCORE, FILL, INSPECT, *([CLASSIFIER] if manifest.labels else [])]
        if absent := [name for name in needed if name not in files]:
            raise BundleError(f"the bundle lacks {absent[0]}")
        # The graphs are too small to share out an operator; a Gate shares out whole chunks.
        self._graphs = {name: Graph(files[name], device, threads=1) for name in needed}
        self.classifies = bool(manifest.labels)
        self._own = manifest.own_classifier
        self._has_offset = any(manifest.offset)
        self.offset = np.reshape(manifest.offset, (-1, 1, 1))

    def centre(self, fields: Floats) -> Floats:
        centred = fields - self.offset if self._has_offset else fields
        return np.ascontiguousarray(centred, np.float32)

    def score(self, fields: Floats) -> Floats:
        return self._graphs[SCORE](fields)[0]

    def fill(self, fields: Floats) -> Floats:
        """Replace each NaN by what the other sensors imply."""
        return self._graphs[FILL](fields)[0]

    def inspect(self, fields: Floats, present: NDArray[np.bool_]) -> Inspection:
        return Inspection(*self._graphs[INSPECT](np.concatenate([fields, present], axis=1)))

    def probabilities(self, fields: Floats) -> Floats:
        """The mean over the Monte Carlo passes, or what the user's own classifier says."""
        if self._own:
            return own_probabilities(self._graphs[CLASSIFIER], self._own, fields + self.offset)
        return self._graphs[CLASSIFIER](fields)[0].astype(np.float64)
