"""A gate, loaded and ready to judge fields."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from fieldgate.bundle import Bundle
from fieldgate.gate.grids.verdicts import GridGate
from fieldgate.gate.judging import Judgement
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.reference import REFERENCE, check_reference
from fieldgate.gate.rule import Floats
from fieldgate.gate.verdict import Verdict
from fieldgate.readers.fields import as_fields
from fieldgate.runtime import Device, usable_cpus

# Readings in one run of a graph: a CPU wants them in its cache, a GPU wants many.
CHUNK_READINGS = {"cpu": 2**16, "cuda": 2**22}

T = TypeVar("T")


class Gate:
    """Safe to share between threads."""

    def __init__(
        self, bundle: Bundle[GateManifest], device: Device = "cpu", threads: int | None = None
    ) -> None:
        self.bundle = bundle
        self.manifest = manifest = bundle.manifest
        self._frames = GridGate(manifest, bundle.files, device)
        self._shape = manifest.layout.shape
        self._chunk = max(1, CHUNK_READINGS[device] // math.prod(self._shape))
        self._threads = threads or usable_cpus()

    def classify(self, fields: ArrayLike, explain: bool = False, repair: bool = False) -> Any:
        """A Verdict for one field, or a list of them for a batch. NaN is a missing sensor."""
        array = as_fields(fields, self.manifest)
        if array.shape == self._shape:
            return self._frames.verdicts(array[None], explain, repair)[0]
        return self.verdicts(array.reshape(-1, *self._shape), explain, repair)

    def batch(self, fields: ArrayLike) -> Floats:
        """One field or many, checked, with the batch as the first axis."""
        return as_fields(fields, self.manifest).reshape(-1, *self._shape)

    def verdicts(self, batch: Floats, explain: bool = False, repair: bool = False) -> list[Verdict]:
        if 0 < len(batch) <= self._chunk:
            return self._frames.verdicts(batch, explain, repair)
        parts = self._in_chunks(lambda chunk: self._frames.verdicts(chunk, explain, repair), batch)
        return list(chain(*parts))

    def judge(self, batch: Floats) -> Judgement:
        """The verdicts of a batch of one field or more, as arrays."""
        return Judgement.join(self._in_chunks(self._frames.judge, batch))

    def verify(self) -> None:
        """Run every graph, and compare the results with those that training stored."""
        check_reference(self.bundle.files.get(REFERENCE), self._frames.reference_results)

    def _in_chunks(self, work: Callable[[Floats], T], batch: Floats) -> list[T]:
        starts = range(0, len(batch), self._chunk)
        chunks = (batch[start : start + self._chunk] for start in starts)
        if self._threads == 1 or len(starts) < 2 * self._threads:
            return list(map(work, chunks))
        with ThreadPoolExecutor(self._threads) as pool:
            return list(pool.map(work, chunks))
