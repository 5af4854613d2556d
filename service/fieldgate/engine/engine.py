"""Running a request, whatever form it came in: limits, batching, metrics and the audit.

A large request runs a part at a time. Each part goes through the caller's `encode` as soon as it
is done, so that encoding never holds up the event loop, and a call returns the encoded parts.
"""

from __future__ import annotations  # or each request would build those of the inner functions

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from fieldgate.decision import Decision
from fieldgate.engine import limits
from fieldgate.engine.batching import Batcher, Take
from fieldgate.engine.context import Context
from fieldgate.engine.lane import Items, Lane, Operation
from fieldgate.engine.memory import Memory
from fieldgate.engine.models import Models
from fieldgate.engine.streams.judging import Frame
from fieldgate.engine.streams.sqlite_store import SqliteStore
from fieldgate.engine.streams.state import FLEET_RECENT_BYTES, RECENT_BYTES
from fieldgate.engine.streams.streams import LASTING_ERRORS, Policy, Streams
from fieldgate.epinn.model import Epinn
from fieldgate.errors import InputError
from fieldgate.gate.model import Gate
from fieldgate.gate.verdict import Verdict
from fieldgate.loading import Model
from fieldgate.observe import logs, metrics
from fieldgate.observe.audit import Act, Audit, Entry
from fieldgate.observe.verdict_metrics import Sources

MEASURING_SECONDS = 0.1
STREAM_ROUTES = ("streams", "fleet")
# Many sources' frames are judged in one run and saved together, up to both of these.
FLEET_FRAMES = 2048
FLEET_READINGS = 10_000  # their histories are some 10 MB, which is copied several times

Encode = Callable[[Any], Any]


@dataclass
class Columns:
    """A prediction that can be cut by rows."""

    by_name: dict[tuple[str, str], NDArray[Any]]  # by solution and key

    def __getitem__(self, rows: slice) -> Columns:
        return Columns({name: column[rows] for name, column in self.by_name.items()})


class Engine:
    def __init__(
        self,
        models: Models,
        streams: Streams,
        audit: Audit | None,
        queue_seconds: float,
        max_sources: int,
    ) -> None:
        self.models = models
        self.streams = streams
        self.memory = Memory()
        self.sources = Sources(max_sources)
        self.audit_folder = audit.folder if audit else None
        self._audit = audit
        self._batcher = Batcher(queue_seconds, models.threads)
        # Streams wait for their store on a thread of their own, which holds up nothing else.
        self._stream_batcher = Batcher(queue_seconds, models.threads)
        self._batchers = (self._batcher, self._stream_batcher)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        for batcher in self._batchers:
            batcher.start()
        if self._audit:
            self._audit.start()
        measuring = asyncio.create_task(self._measure())
        yield
        measuring.cancel()
        for batcher in self._batchers:
            batcher.stop()
        if self._audit:
            self._audit.close()

    @property
    def healthy(self) -> bool:
        return all(batcher.healthy for batcher in self._batchers)

    def work_seconds(self) -> float:
        return max(batcher.work_seconds() for batcher in self._batchers)

    def admit(self, model: Model, context: Context, detailed: bool) -> Lane:
        """The request's lane, unless the queue is too full. Work that is `detailed` costs more."""
        operation = context.route, detailed
        return self._batcher_for(context).admit(model.manifest.name, operation, context.size)

    def classify(
        self,
        gate: Gate,
        frames: NDArray[Any],
        context: Context,
        explain: bool,
        repair: bool,
        encode: Encode,
    ) -> Awaitable[list[Any]]:
        """Judge each frame alone. The frames are what `gate.batch` gave."""
        check_frames(gate, len(frames), limits.MAX_FIELDS, explain or repair)

        async def take(inputs: NDArray[Any], start: int, verdicts: list[Verdict]) -> Any:
            part = encode(verdicts)
            if context.recorded:
                series = self.sources.series(gate.manifest.name, context.source)
                for frame, verdict in zip(inputs, verdicts, strict=True):
                    series.count_frame(verdict, frame, gate.manifest)
                await self._record(gate, context, start, inputs, verdicts)
            return part

        operation = _classify, gate, explain, repair
        return self._run(operation, explain or repair, frames, frames.nbytes, context, take)

    async def stream(
        self,
        model: Model,
        sources: Sequence[str],
        times: Sequence[float],
        readings: NDArray[Any],
        context: Context,
        explain: bool,
        repair: bool,
    ) -> list[bytes]:
        """Judge each frame after the earlier ones of its source. The parts are JSON.

        Among many sources, one that fails gets an error in place of its verdict, so that it cannot
        keep the others from theirs. An experiment starts from empty histories.
        """
        check_frames(model, len(readings), limits.MAX_STREAM_FRAMES, explain or repair)
        streams = self.streams if context.recorded else _for_an_experiment(model, len(set(sources)))
        readings = readings.astype(np.float64, copy=False)
        frames: list[Frame] = []
        counts: dict[str, int] = {}
        for source, seconds, frame in zip(sources, times, readings, strict=True):
            ordinal = counts.get(source, 0)
            counts[source] = ordinal + 1
            frames.append(Frame(source, seconds, frame, context.request_id, len(frames), ordinal))

        async def take(_: list[Frame], start: int, judged: list[Frame]) -> bytes:
            if context.recorded:
                self._count_steps(model, judged)
            for frame in judged:
                frame.entry = None  # or a long request would hold on to a history for each frame
                if frame.error and (context.source or not isinstance(frame.error, LASTING_ERRORS)):
                    raise type(frame.error)(*frame.error.args)
                if frame.error:
                    frame.text = orjson.dumps({"error": str(frame.error)})
            return b",".join([frame.text for frame in judged])

        recent_bytes = RECENT_BYTES if context.source else FLEET_RECENT_BYTES
        operation = streams.judge, model, explain, repair, recent_bytes
        least = min(len(counts), FLEET_FRAMES, FLEET_READINGS // readings[0].size)
        size = readings.nbytes
        return await self._run(operation, explain or repair, frames, size, context, take, least)

    async def act(self, model: Model, act: Act) -> None:
        name = model.manifest.name
        if await asyncio.to_thread(self.streams.act, model, act):
            metrics.ACTIONS.add(*self.sources.series(name, act.source).labels, act.action.value)
            message = f"{act.action} of {act.sensor or 'all sensors'} at {act.source}"
            logs.info("action", message, model=name, **vars(act))

    def predict(
        self, epinn: Epinn, points: NDArray[Any], context: Context, encode: Encode
    ) -> Awaitable[list[Any]]:
        """`encode` gets Columns. The points are what `epinn.points` gave."""
        name = epinn.manifest.name
        solutions = len(epinn.manifest.outputs)
        limits.check_count(len(points), limits.MAX_POINTS // solutions, "points")
        context.hold(limits.PREDICTION_BYTES * len(points) * solutions)

        async def take(inputs: NDArray[Any], start: int, columns: Columns) -> Any:
            if context.recorded:
                labels = self.sources.series(name, context.source).labels
                metrics.PREDICTIONS.add(*labels, amount=start == 0)
                outside = columns.by_name[epinn.manifest.solution, "extrapolated"]
                metrics.POINTS.add(name, amount=len(inputs))
                metrics.EXTRAPOLATIONS.add(name, amount=int(outside.sum()))
            return encode(columns)

        return self._run((_predict, epinn), False, points, points.nbytes, context, take)

    def check(
        self,
        epinn: Epinn,
        points: NDArray[Any],
        values: Any,
        false_alarm: float | None,
        context: Context,
        encode: Encode,
    ) -> Awaitable[list[Any]]:
        """Judge the readings at each point. The values are as for `epinn.check`."""
        measured = len(epinn.manifest.measured)
        limits.check_count(len(points), limits.MAX_CHECKED_POINTS // measured, "readings")
        rows = np.column_stack([points, epinn.values(values, points)])
        context.hold(limits.READING_BYTES * len(points) * measured)

        async def take(inputs: NDArray[Any], start: int, readings: list[Any]) -> Any:
            part = encode(readings)
            if context.recorded:
                self.sources.series(epinn.manifest.name, context.source).count(readings)
                await self._record(epinn, context, start, inputs, readings, false_alarm)
            return part

        detailed = context.route != "check"  # a route that also predicts does that more cheaply
        return self._run((_check, epinn, false_alarm), detailed, rows, rows.nbytes, context, take)

    def _batcher_for(self, context: Context) -> Batcher:
        return self._stream_batcher if context.route in STREAM_ROUTES else self._batcher

    def _run(
        self,
        operation: Operation,
        detailed: bool,
        items: Items,
        size: int,
        context: Context,
        take: Take,
        least: int = 1,
    ) -> Awaitable[list[Any]]:
        if not len(items):
            raise InputError("the request is empty: it holds no frame or point")
        if size > context.size:
            context.hold(size - context.size)
        lane = self.admit(operation[1], context, detailed)
        lane.guess_speed(size / len(items))
        return self._batcher_for(context).run(lane, operation, items, least, context, take)

    def _count_steps(self, model: Model, frames: list[Frame]) -> None:
        manifest = model.manifest
        for frame in frames:
            if frame.entry:
                series = self.sources.series(manifest.name, frame.source)
                series.count_frame(frame.entry.verdict, frame.readings, manifest)
                metrics.STREAM_FRAMES.add(*series.labels)
            elif not frame.error:
                metrics.STREAM_RETRIES.add(manifest.name)

    async def _record(
        self,
        model: Model,
        context: Context,
        start: int,
        inputs: NDArray[Any],
        verdicts: Sequence[Any],
        false_alarm: float | None = None,
    ) -> None:
        if self._audit is None:
            return
        who = context.request_id, context.source
        entries = [
            Entry(*who, start + index, inputs[index], verdict, false_alarm=false_alarm)
            for index, verdict in enumerate(verdicts)
            if self._audit.complete or verdict.decision is not Decision.ACCEPTED
        ]
        written = self._audit.record(model.bundle, entries)
        if not written.done():
            await asyncio.wrap_future(written)

    async def _measure(self) -> None:
        while True:
            metrics.QUEUE_DEPTH.set(sum(batcher.requests for batcher in self._batchers))
            metrics.QUEUE_SECONDS.set(self.work_seconds())
            if self._audit:
                self._audit.check_progress()
            await asyncio.sleep(MEASURING_SECONDS)


def check_frames(model: Model, count: int, most: int, explained: bool = False) -> None:
    if count > 1:
        readings = limits.MAX_EXPLAINED_READINGS if explained else limits.MAX_READINGS
        layout = model.manifest.layout if isinstance(model, Gate) else model.manifest.sensors
        size = math.prod(layout.shape)
        limits.check_count(count, min(most, max(1, readings // size)), "frames")


def _for_an_experiment(model: Model, sources: int) -> Streams:
    """Its histories are in memory."""
    most = limits.MAX_BODY_BYTES // len(model.stepper.usable(None))
    limits.check_count(sources, max(most, 1), "sources")
    return Streams(SqliteStore(), Policy())


def _classify(frames: NDArray[Any], gate: Gate, explain: bool, repair: bool) -> list[Verdict]:
    return gate.verdicts(frames, explain, repair)


def _predict(points: NDArray[Any], epinn: Epinn) -> Columns:
    each = epinn.predict_each(points).items()
    return Columns({(name, key): column for name, one in each for key, column in vars(one).items()})


def _check(rows: NDArray[Any], epinn: Epinn, false_alarm: float | None) -> Any:
    points, values = np.hsplit(rows, [-len(epinn.manifest.measured)])
    return epinn.check(points, values, false_alarm)
