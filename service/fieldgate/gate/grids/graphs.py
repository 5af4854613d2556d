"""A grid gate's ONNX graphs, behind typed calls. Fields are (n, components, rows, cols)."""

import io
from collections.abc import Mapping

import numpy as np

from fieldgate.errors import BundleError
from fieldgate.gate.gaussian import Gaussian
from fieldgate.gate.grids.batch import Assessment, Batch, Mask
from fieldgate.gate.grids.coverage import Coverage
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.rule import Floats
from fieldgate.runtime import Device, Graph

GATE = "gate.onnx"  # both stages
TESTS = "tests.onnx"  # why a field was rejected
PRECISION = "precision.onnx"  # for gaps and suspects
COEFFICIENTS = "coefficients.onnx"  # for `explain`
STATISTICS = "statistics.npz"
CLASSIFIER = "classifier.onnx"  # the user's own
SURROUNDINGS = 9  # sensors a side, against which one may stand out
REFERENCE_GAPS = 37  # one sensor in this many


def load_graph(files: Mapping[str, bytes], name: str, device: Device) -> Graph:
    if name not in files:
        raise BundleError(f"the bundle lacks {name}")
    # The graphs are too small to share out an operator; a Gate shares out whole chunks.
    return Graph(files[name], device, threads=1)


class Graphs:
    """They take and give fields from which the manifest's offset has been taken.

    `present` is None for complete fields. Otherwise the fields' gaps have been filled.
    """

    def __init__(self, manifest: GateManifest, files: Mapping[str, bytes], device: Device) -> None:
        self._gate, self._tests = (load_graph(files, name, device) for name in (GATE, TESTS))
        self.coefficients = None
        if manifest.coefficients:
            self.coefficients = load_graph(files, COEFFICIENTS, device)
        # One frame's small products would only wait for a GPU.
        precision = load_graph(files, PRECISION, "cpu")
        if STATISTICS not in files:
            raise BundleError(f"the bundle lacks {STATISTICS}")
        stored = np.load(io.BytesIO(files[STATISTICS]), allow_pickle=False)
        self._gaussian = Gaussian(
            stored["mean"], stored["deviation"], lambda x: precision(x)[0], stored.get("band")
        )
        self.coverage = Coverage(stored["exists"], self._gaussian, manifest.thresholds)
        self._worst, self._ratio, self._floor, *self._prominent = stored["allowance"].tolist()
        self.column = self._gaussian.column
        self.deviation = self._gaussian.deviation
        self.neighbours = None if self._gaussian.band is None else self._gaussian.neighbours
        self.exists: Mask = stored["exists"]

    def assess(self, fields: Floats, present: Mask | None) -> Assessment:
        return Assessment(*self._gate(fields))

    def residuals(self, batch: Batch) -> tuple[Floats, Floats]:
        """Each field's residuals and their weights, flat."""
        _, residual, weight, _ = batch.seen
        assert residual is not None and weight is not None
        return residual.reshape(len(residual), -1), weight.reshape(len(weight), -1)

    def allowance(self, mean_misfit: float) -> float:
        """The largest misfit of a sound sensor. A quiet field shows a smaller fault."""
        return float(min(self._worst, self._ratio * (mean_misfit + self._floor)))

    def local_weight(self, misfit: Floats) -> Floats | None:
        """Times this, a misfit above 1 stands out from its surroundings in a detailed field."""
        if not self._prominent:
            return None
        around = misfit.reshape(self.exists.shape)
        for _ in range(2):
            around = _moving_mean(around).mT
        weight: Floats = 1 / (self._prominent[0] * (around.ravel() + self._floor))
        return weight

    def breaches(self, fields: Floats, present: Mask | None) -> Floats:
        """(n, tests): each of the manifest's tests, as a multiple of its limit."""
        return self._tests(with_presence(fields, present))[0]

    def fill(self, fields: Floats, present: Mask) -> Floats:
        """Give each missing sensor the value that the others imply."""
        shape = len(fields), self.exists.size
        filled = self._gaussian.filled(fields.reshape(shape), ~present.reshape(shape))
        return filled.reshape(fields.shape)

    def reference_results(self, fields: Floats) -> dict[str, Floats]:
        seen = self.assess(fields, None)
        present = reference_presence(fields)
        # One field is enough to check the precision graph, and costs no matrix.
        pattern = self._gaussian.times(np.float32(~present[:1].reshape(1, -1)))  # type: ignore[arg-type]
        results = {"scores": seen.score, "breaches": self.breaches(fields, present)}
        results["precision"] = pattern[0, :: 1 + pattern.size // 1024]
        if seen.probabilities is not None:
            results["probabilities"] = seen.probabilities
        if self.coefficients:  # in their errors, since they may be in any unit
            values, errors = self.coefficients(fields[:1])[:2]
            results["coefficients"] = (values / errors).ravel()[:: 1 + values.size // 1024]
        return results


def _moving_mean(values: Floats) -> Floats:
    """Along the last axis, over SURROUNDINGS sensors or as many of them as there are."""
    centres = np.arange(values.shape[-1])
    starts = (centres - SURROUNDINGS // 2).clip(0)
    ends = (centres + SURROUNDINGS // 2 + 1).clip(0, len(centres))
    sums = np.pad(values.cumsum(-1), ((0, 0), (0, 0), (1, 0)))
    mean: Floats = (sums[..., ends] - sums[..., starts]) / (ends - starts).astype(values.dtype)
    return mean


def with_presence(fields: Floats, present: Mask | None) -> Floats:
    """The fields followed, along the component axis, by 1 for each sensor that has a reading."""
    stacked = np.empty((len(fields), 2, *fields.shape[1:]), np.float32)
    stacked[:, 0] = fields
    stacked[:, 1] = 1 if present is None else present
    return stacked.reshape(len(fields), -1, *fields.shape[2:])


def reference_presence(fields: Floats) -> Mask:
    positions = np.arange(fields.size).reshape(fields.shape)
    present: Mask = positions % REFERENCE_GAPS != REFERENCE_GAPS // 2
    return present
