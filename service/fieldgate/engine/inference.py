"""Classify, predict and check, whatever the wire format: limits, batching, metrics and audit."""

from __future__ import annotations  # or each request would build those of the inner functions

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fieldgate.engine import limits
from fieldgate.engine.batching import Batcher
from fieldgate.engine.lane import Operation
from fieldgate.epinn.answers import Reading
from fieldgate.epinn.model import Epinn, one_a_point
from fieldgate.errors import InputError, TooLargeError
from fieldgate.gate.model import Gate
from fieldgate.gate.verdict import Verdict
from fieldgate.loading import Model
from fieldgate.observe import metrics
from fieldgate.observe.audit import Audit, Entry
from fieldgate.server.call import Call
from fieldgate.server.parsing import Parser

T = TypeVar("T")


@dataclass(slots=True)
class Job:
    """What an inference request has said, apart from its readings."""

    call: Call
    model: Model
    name: str  # of the operation; those that differ in cost queue apart
    source: str | None
    size: int = 0  # of the body


@dataclass
class Columns:
    """A prediction that can be cut by rows."""

    by_name: dict[str, NDArray[Any]]

    def __getitem__(self, rows: slice) -> Columns:
        return Columns({name: column[rows] for name, column in self.by_name.items()})


class Inference:
    """Each call encodes its results a part at a time, and returns the encoded parts."""

    def __init__(
        self, batcher: Batcher, parser: Parser, audit: Audit | None, max_sources: int
    ) -> None:
        self._batcher = batcher
        self._parser = parser
        self._audit = audit
        self._sources = metrics.Sources(max_sources)

    async def receive(self, job: Job) -> bytes:
        """The body, unless the queue is too full to make it worth reading."""
        size = job.call.declared_size()
        self._batcher.admit(job.model.manifest.name, job.name, size)
        self._parser.admit(size)
        body = await job.call.body(size)
        job.size = len(body)
        return body

    async def classify(
        self, job: Job, gate: Gate, array: NDArray[Any], encode: Callable[[list[Verdict]], T]
    ) -> list[T]:
        explain = job.name == "explain"
        fields = gate.batch(array)
        most = limits.MAX_EXPLAINED_READINGS if explain else limits.MAX_READINGS
        if len(fields) > limits.MAX_FIELDS or fields.size > most:
            _refuse(len(fields), min(limits.MAX_FIELDS, most // fields[0].size), "fields")
        series = self._sources.series(gate.manifest.name, job.source)
        return await self._run(job, (gate.verdicts, explain), fields, series.count_fields, encode)

    async def predict(
        self, job: Job, epinn: Epinn, array: NDArray[Any], encode: Callable[[Columns], T]
    ) -> list[T]:
        def count(columns: Columns) -> None:
            extrapolated = columns.by_name["extrapolated"]
            metrics.POINTS.labels(name).inc(len(extrapolated))
            metrics.EXTRAPOLATIONS.labels(name).inc(int(extrapolated.sum()))

        name = epinn.manifest.name
        points = epinn.points(array)
        if len(points) > limits.MAX_POINTS:
            _refuse(len(points), limits.MAX_POINTS, "points")
        job.call.hold(limits.PREDICTION_BYTES * len(points))
        return await self._run(job, (_predict, epinn), points, count, encode, audited=False)

    async def check(
        self,
        job: Job,
        epinn: Epinn,
        array: NDArray[Any],
        values: NDArray[Any],
        false_alarm: float | None,
        encode: Callable[[list[Reading]], T],
    ) -> list[T]:
        points = epinn.points(array)
        if len(points) > limits.MAX_CHECKED_POINTS:
            _refuse(len(points), limits.MAX_CHECKED_POINTS, "readings")
        readings = np.column_stack([points, one_a_point(values, points)])
        job.call.hold(limits.READING_BYTES * len(points))
        series = self._sources.series(epinn.manifest.name, job.source)
        return await self._run(job, (_check, epinn, false_alarm), readings, series.count, encode)

    async def _run(
        self,
        job: Job,
        operation: Operation,
        items: NDArray[Any],
        count: Callable[[Any], None],
        encode: Callable[[Any], T],
        audited: bool = True,
    ) -> list[T]:
        call, parts, done = job.call, [], 0
        audit = self._audit if audited else None

        def take(inputs: NDArray[Any], results: Sequence[Any]) -> None:
            nonlocal done
            parts.append(encode(results))
            count(results)
            if audit:
                request = (call.id.decode(), job.source, done)
                audit.record(Entry(job.model.bundle, *request, inputs, results, time.time()))
                done += len(inputs)

        if not len(items):
            raise InputError("the request is empty: it holds no field or point")
        if items.nbytes > job.size:
            call.hold(items.nbytes - job.size)
        lane = self._batcher.admit(job.model.manifest.name, job.name, job.size)
        await self._batcher.run(lane, operation, items, call.connection, take)
        if audit:
            await audit.written()
        return parts


def _predict(points: NDArray[Any], epinn: Epinn) -> Columns:
    return Columns(vars(epinn.predict(points)))


def _check(readings: NDArray[Any], epinn: Epinn, false_alarm: float | None) -> list[Reading]:
    return epinn.check(readings[:, :-1], readings[:, -1], false_alarm)


def _refuse(count: int, most: int, what: str) -> None:
    raise TooLargeError(f"{count} {what} are more than the {most} allowed; send them in parts")
