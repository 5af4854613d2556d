"""A gate, loaded and ready to judge fields."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fieldgate.bundle import Bundle
from fieldgate.errors import InputError
from fieldgate.gate.details import detail
from fieldgate.gate.graphs import Graphs
from fieldgate.gate.inspector import Inspector
from fieldgate.gate.judging import Judge, Judgement
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.reference import REFERENCE, check_reference
from fieldgate.gate.rule import DECISIONS, IMPOSSIBLE, STOPPED_AT_STAGE_1, Floats, Reason
from fieldgate.gate.suspects import reconstruct, suspects
from fieldgate.gate.verdict import ModelId, Physics, Uncertainty, Verdict
from fieldgate.readers.numbers import as_numbers
from fieldgate.runtime import Device, usable_cpus

# Readings in one run of a graph: a CPU wants them in its cache, a GPU wants many.
CHUNK_READINGS = {"cpu": 2**16, "cuda": 2**22}
POSSIBLE: dict[int, bool] = {**dict.fromkeys(IMPOSSIBLE, False), Reason.UNFAMILIAR: True}

UNFAMILIAR = int(Reason.UNFAMILIAR)  # a plain number compares far faster with an array

T = TypeVar("T")


class Gate:
    """Safe to share between threads."""

    def __init__(
        self, bundle: Bundle[GateManifest], device: Device = "cpu", threads: int | None = None
    ) -> None:
        self.bundle = bundle
        self.manifest = manifest = bundle.manifest
        self._graphs = Graphs(manifest, bundle.files, device)
        self._judge = Judge(manifest, self._graphs)
        self._id = ModelId(manifest.name, manifest.version)
        assert manifest.grid is not None
        self._grid, self._shape = manifest.grid, manifest.grid.shape
        self._planes = (-1, len(manifest.grid.components), *self._shape[-2:])
        self._chunk = max(1, CHUNK_READINGS[device] // math.prod(self._shape))
        self._threads = threads or usable_cpus()

    def classify(self, fields: ArrayLike, explain: bool = False) -> Any:
        """A Verdict for one field, or a list of them for a batch. NaN is a missing sensor."""
        array = as_numbers(fields)
        verdicts = self.verdicts(self.batch(array), explain)
        return verdicts[0] if array.ndim == len(self._shape) else verdicts

    def batch(self, fields: ArrayLike) -> Floats:
        """One field or many, checked, with the batch as the first axis."""
        array = as_numbers(fields)
        if array.shape == self._shape:
            return array[None]
        if array.shape[1:] == self._shape:
            return array
        raise InputError(
            f"the field has shape {array.shape}; {self.manifest.name} takes {self._shape}, "
            f"or (n, {', '.join(map(str, self._shape))}) for a batch"
        )

    def verdicts(self, batch: Floats, explain: bool = False) -> list[Verdict]:
        if 0 < len(batch) <= self._chunk:
            return self._verdicts(batch.reshape(self._planes), explain)
        return list(chain(*self._in_chunks(lambda chunk: self._verdicts(chunk, explain), batch)))

    def judge(self, batch: Floats) -> Judgement:
        """The verdicts of a batch of one field or more, as arrays."""
        return Judgement.join(self._in_chunks(self._judge_lightly, batch))

    def verify(self) -> None:
        """Run every graph, and compare the results with those that training stored."""
        check_reference(self.bundle.files.get(REFERENCE), self._graphs)

    def _in_chunks(self, work: Callable[[Floats], T], batch: Floats) -> list[T]:
        starts = range(0, len(batch), self._chunk)
        chunks = (batch[start : start + self._chunk].reshape(self._planes) for start in starts)
        if self._threads == 1 or len(starts) < 2 * self._threads:
            return list(map(work, chunks))
        with ThreadPoolExecutor(self._threads) as pool:
            return list(pool.map(work, chunks))

    def _judge_lightly(self, readings: Floats) -> Judgement:
        return replace(self._judge(readings), inspector=None)  # it is several times their size

    def _verdicts(self, readings: Floats, explain: bool) -> list[Verdict]:
        judged = self._judge(readings)
        manifest, model = self.manifest, self._id
        labels, physics_limit = manifest.labels, manifest.thresholds.physics
        entropy_limit = manifest.thresholds.entropy or 0.0
        reasons = judged.reason.tolist()
        columns = judged.score.tolist(), judged.entropy.tolist(), judged.probabilities.tolist()
        verdicts: list[Verdict] = []
        for reason, score, entropy, chances in zip(reasons, *columns, strict=True):
            uncertainty = label = why = None
            if math.isfinite(entropy):
                by_label = dict(zip(labels, chances, strict=True))
                uncertainty = Uncertainty(entropy, entropy_limit, by_label)
            if reason:
                why = detail(reason, int(judged.worst[len(verdicts)]), manifest)
            elif labels:
                label = labels[chances.index(max(chances))]
            finite_score = score if math.isfinite(score) else None
            physics = Physics(finite_score, physics_limit, POSSIBLE.get(reason))
            verdicts.append(Verdict(DECISIONS[reason], label, why, physics, uncertainty, model))
        if explain or UNFAMILIAR in reasons:
            self._explain(verdicts, readings, judged, explain)
        return verdicts

    def _explain(
        self, verdicts: list[Verdict], readings: Floats, judged: Judgement, asked: bool
    ) -> None:
        """Name the suspects in each verdict or, unasked, in those of unfamiliar fields."""
        chosen = asked | (judged.reason == UNFAMILIAR)
        inspector = judged.inspector or Inspector(self._graphs, self._graphs.centre(readings))
        rebuilt, misfits = reconstruct(self._graphs, inspector, chosen)
        readings = readings[chosen]
        misfits[self._judge.impossible(readings)] = np.inf
        each = zip(np.flatnonzero(chosen).tolist(), readings, rebuilt, misfits, strict=True)
        for index, observed, expected, misfit in each:
            explained = verdicts[index]
            if (reason := int(judged.reason[index])) != Reason.TOO_MANY_MISSING:
                rejected = reason in STOPPED_AT_STAGE_1
                explained.suspects = suspects(self._grid, observed, expected, misfit, rejected)
                if asked and np.isfinite(expected).all():
                    explained.reconstruction = expected.reshape(self._shape).tolist()
