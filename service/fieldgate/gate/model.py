"""A gate, loaded and ready to judge frames."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any, overload

import numpy as np

from fieldgate.bundle import Bundle
from fieldgate.cleaning.table import cleaned_frame
from fieldgate.errors import InputError
from fieldgate.gate.checks.equations import Balances, FieldBalances
from fieldgate.gate.finding import Finding, Judgement
from fieldgate.gate.follower import FrameJudge, GateFollower
from fieldgate.gate.grids.fields import Fields
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.migration import MONITOR, older_gate
from fieldgate.gate.observer import Observer
from fieldgate.gate.parameters import (
    EQUATIONS,
    PARAMETERS,
    STREAM,
    Parameters,
    arrays_of,
    gathered,
    required,
)
from fieldgate.gate.reference import REFERENCE, check_reference
from fieldgate.gate.sensors import NamedSensors
from fieldgate.gate.verdict import Verdict
from fieldgate.gate.wording import Verdicts
from fieldgate.readers.fields import as_fields
from fieldgate.readers.numbers import Array
from fieldgate.readers.sensors.records import Records
from fieldgate.runtime import Device, Graph, usable_cpus
from fieldgate.streams.order import Stepper
from fieldgate.streams.stream import Streaming
from fieldgate.timing import Timing

# Readings in one run of a graph: a CPU wants them in its cache, a GPU wants many.
CHUNK_READINGS = {"cpu": 2**16, "cuda": 2**22}
MOST_FRAMES = 1024  # in one run, each of which the classifier makes far larger


class Gate(Streaming[Verdict]):
    """Safe to share between threads."""

    manifest: GateManifest

    def __init__(
        self, bundle: Bundle[GateManifest], device: Device = "cpu", threads: int | None = None
    ) -> None:
        self.bundle = bundle
        self.manifest = manifest = bundle.manifest
        self._shape = manifest.layout.shape
        self._chunk = max(1, min(MOST_FRAMES, CHUNK_READINGS[device] // math.prod(self._shape)))
        self._device = device
        self._threads = threads or usable_cpus()
        parameters, files = _parameters(bundle)
        self.channels = parameters.channels if parameters and manifest.sensors else None
        balances = _balances(parameters, files, manifest.time)
        # An older gate's own scores went with its rules.
        self._ignored_results = ["scores"] * bool(manifest.sensors and MONITOR in files)
        self._judge: FrameJudge
        self._array: Callable[[Any], Array]
        tolerance = None
        if manifest.sensors:
            assert (
                parameters and parameters.frame_limits and not isinstance(balances, FieldBalances)
            )
            self._judge = NamedSensors(manifest, files, device, parameters, balances)
            self._array = Records(manifest)
            limits = parameters.frame_limits.sensors[0] / parameters.level.spread
            tolerance = parameters.channels.by_sensor(limits)
        else:
            self._judge = Fields(manifest, files, device)
            self._array = partial(as_fields, manifest=manifest)
        self._verdicts = Verdicts(manifest, manifest.thresholds.physics, tolerance)
        self._stepper: Stepper[Verdict] | None = None
        if parameters and manifest.time:
            graph = Graph(required(files, STREAM), device, threads=1)
            observer = Observer(parameters, graph, balances, manifest.time, bool(manifest.grid))
            threshold = manifest.time.threshold if manifest.sensors else manifest.thresholds.physics
            verdicts = Verdicts(manifest, threshold, tolerance)
            follower = GateFollower(manifest, observer, self._judge, verdicts)
            self._stepper = Stepper(follower, manifest.time)

    def __reduce__(self) -> tuple[Any, ...]:
        """A gate is pickled as its bundle, so that a task can carry it."""
        return Gate, (self.bundle, self._device, self._threads)

    @overload
    def classify(
        self, fields: Mapping[str, float | None], explain: bool = ..., repair: bool = ...
    ) -> Verdict: ...
    @overload
    def classify(
        self, fields: Sequence[Mapping[str, float | None]], explain: bool = ..., repair: bool = ...
    ) -> list[Verdict]: ...
    @overload
    def classify(
        self, fields: object, explain: bool = ..., repair: bool = ...
    ) -> Verdict | list[Verdict]: ...
    def classify(
        self, fields: object, explain: bool = False, repair: bool = False
    ) -> Verdict | list[Verdict]:
        """Judge each frame alone: one Verdict for one frame, or a list of them for a batch.

        Args:
            fields: For a grid, an array of one field or of many, or an xarray object. For named
                sensors, a dict by name, a list of them, or a DataFrame. NaN or None is a gap.
            explain: Add the readings that were expected.
            repair: Add each rejected frame with its suspects replaced, and the verdict that it
                then gets.

        Raises:
            FieldgateError: The input is malformed, or does not fit this gate.
        """
        array = self._array(fields)
        if array.shape == self._shape:
            return self.verdicts(array[None], explain, repair)[0]
        return self.verdicts(array.reshape(-1, *self._shape), explain, repair)

    def clean(
        self, table: Any, source: str | None = None, time: str | None = None, log: Any = None
    ) -> Any:
        """A DataFrame with a row for each frame, and each sensor's reading, flag and estimate.

        Args:
            table: A DataFrame of named sensors' readings, or a file of them.
            source: The column that tells sources apart. By default, as in training.
            time: The column of times. By default, as in training.
            log: A DataFrame or a file of operators' actions.
        """
        return cleaned_frame(self, table, source, time, log)

    def batch(self, frames: object) -> Array:
        """One frame or many, checked, with the batch as the first axis."""
        return self._array(frames).reshape(-1, *self._shape)

    def verdicts(self, batch: Array, explain: bool = False, repair: bool = False) -> list[Verdict]:
        """As `classify`, for what `batch` gave."""
        return self._verdicts(self._findings(batch, explain, repair), batch, explain)

    def judge(self, batch: Array) -> Judgement:
        """The verdicts of a batch of one frame or more, as arrays."""
        return Judgement.of(self._findings(batch, False, False), len(self.manifest.labels))

    def verify(self) -> None:
        """Run every graph, and compare the results with those that training stored."""
        check_reference(
            self.bundle.files.get(REFERENCE), self.reference_results, self._ignored_results
        )

    def reference_results(self, frames: Array) -> dict[str, Array]:
        """A grid's frames are given without the manifest's offset."""
        results = self._judge.reference_results(frames)
        if self._stepper:
            offset = np.reshape(self.manifest.offset, (-1, 1, 1)) if self.manifest.grid else 0
            feed = (frames[:1] + offset).reshape(1, *self._shape)
            states = self._stepper.state(self.run(None, [self.timing.start or 0], feed)[0])[1]
            results["recalled"] = states["hidden"][0, :: 1 + len(states["hidden"][0]) // 16]
        return results

    @property
    def stepper(self) -> Stepper[Verdict]:
        if self._stepper is None:
            raise InputError(
                f"{self.manifest.name} cannot judge a stream, since it was trained without "
                "data.time. Add that to its problem file and train again, or use classify"
            )
        return self._stepper

    @property
    def ignored(self) -> Counter[str]:
        """How often each key of a message was ignored, as it names no sensor."""
        return self._array.ignored if isinstance(self._array, Records) else Counter()

    def _findings(self, batch: Array, explain: bool, repair: bool) -> list[Finding]:
        if 0 < len(batch) <= self._chunk:
            return self._judge.findings(batch, explain, repair)
        work = partial(self._judge.findings, explain=explain, repair=repair)
        starts = range(0, len(batch), self._chunk)
        chunks = (batch[start : start + self._chunk] for start in starts)
        if self._threads == 1 or len(starts) < 2 * self._threads:
            return list(chain(*map(work, chunks)))
        with ThreadPoolExecutor(self._threads) as pool:
            return list(chain(*pool.map(work, chunks)))


def _parameters(bundle: Bundle[GateManifest]) -> tuple[Parameters | None, Mapping[str, bytes]]:
    """Those of single sensors, which a grid has only if it has streams; and all the files."""
    files = bundle.files
    if MONITOR in files:
        parameters, graphs = older_gate(bundle.manifest, files)
        return parameters, {**files, **graphs}
    if bundle.manifest.sensors or bundle.manifest.time:
        return gathered(Parameters, arrays_of(required(files, PARAMETERS))), files
    return None, files


def _balances(
    parameters: Parameters | None, files: Mapping[str, bytes], timing: Timing | None
) -> Balances | FieldBalances | None:
    if not (parameters and (parameters.equations or parameters.transient)):
        return None
    graph = Graph(required(files, EQUATIONS), "cpu", threads=1)  # too small for a GPU
    if parameters.equations:
        return Balances(parameters.equations, graph, parameters.channels)
    assert parameters.transient and timing
    return FieldBalances(parameters.transient, graph, timing.step)
