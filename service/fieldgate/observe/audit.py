"""The audit trail. A verdict is written before it is answered, unless the disk is slow or full."""

import asyncio
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from fieldgate.bundle import Bundle
from fieldgate.decision import Decision
from fieldgate.engine.limits import MIB
from fieldgate.gate.verdict import ModelId, Verdict
from fieldgate.observe import logs, metrics
from fieldgate.observe.audit_files import BLOCK_BYTES, AuditFolder

PATIENCE_SECONDS = 0.25
BACKLOG_BYTES = 64 * MIB
WRITE_BYTES = MIB // 4
LINE_BYTES = 1024  # ample for one of the usual length


@dataclass
class Entry:
    """Consecutive verdicts of one request."""

    bundle: Bundle[Any]
    request_id: str
    source: str | None
    first: int  # the position in its request of the first
    inputs: NDArray[Any]  # fields, or rows of coordinates and then a value
    verdicts: Sequence[Any]
    time: float


Item = tuple[dict[str, Any], NDArray[np.float64] | None]  # a record, and a field to keep


class Audit:
    def __init__(self, folder: AuditFolder) -> None:
        self._folder = folder
        self._waiting: list[Entry] = []
        self._waiting_bytes = 0
        self._written = asyncio.Event()
        self._written.set()
        self._writer: asyncio.Task[None] | None = None
        self._failing = False

    def record(self, entry: Entry) -> None:
        if self._waiting_bytes > BACKLOG_BYTES:
            self._fail(len(entry.verdicts), OSError("the disk cannot keep up"))
            return
        if not self._waiting:
            self._written = asyncio.Event()
            asyncio.get_running_loop().call_later(PATIENCE_SECONDS, self._written.set)
        self._waiting.append(entry)
        self._waiting_bytes += entry.inputs.nbytes + LINE_BYTES * len(entry.verdicts)
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_waiting())

    async def written(self) -> None:
        await self._written.wait()

    async def close(self) -> None:
        if self._writer:
            await asyncio.wait([self._writer], timeout=10)

    async def _write_waiting(self) -> None:
        while self._waiting:
            entries, written = self._waiting, self._written
            self._waiting, self._waiting_bytes = [], 0
            await asyncio.to_thread(self._write, entries)
            written.set()

    def _write(self, entries: list[Entry]) -> None:
        for _, same_version in itertools.groupby(entries, lambda entry: id(entry.bundle)):
            first, *others = same_version
            items = itertools.chain.from_iterable(map(_items, [first, *others]))
            step = 1 + WRITE_BYTES // (8 * first.inputs[0].size + LINE_BYTES)
            while part := list(itertools.islice(items, step)):
                try:
                    self._append(first.bundle, part)
                    self._failing = False
                except Exception as error:
                    self._fail(len(part), error)

    def _append(self, bundle: Bundle[Any], items: list[Item]) -> None:
        fields = [field for _, field in items if field is not None]
        size = sum(len(orjson.dumps(record)) + 256 for record, _ in items)  # 256: the two paths
        size += sum(field.nbytes for field in fields) + BLOCK_BYTES * bool(fields)
        segment = self._folder.segment(bundle, size)
        # Fields go first, so that wherever a kill falls, no line names a file that is absent.
        file, indices = segment.keep(fields) if fields else None, itertools.count()
        for record, field in items:
            record["bundle"] = segment.bundle
            if field is not None:
                record["kept"] = {"file": file, "index": next(indices)}
        segment.append(b"".join(orjson.dumps(record) + b"\n" for record, _ in items))

    def _fail(self, verdicts: int, error: Exception) -> None:
        metrics.AUDIT_FAILURES.inc(verdicts)
        if not self._failing:
            logs.error("audit failed", f"verdicts are going unrecorded: {error}")
        self._failing = True


def _items(entry: Entry) -> Iterator[Item]:
    manifest = entry.bundle.manifest
    shared = {
        "time": logs.timestamp(entry.time),
        "request_id": entry.request_id,
        "source": entry.source,
        "model": ModelId(manifest.name, manifest.version),
    }
    inputs = np.ascontiguousarray(entry.inputs, "<f8")  # one hash, whatever form they came in
    for index, (readings, verdict) in enumerate(zip(inputs, entry.verdicts, strict=True)):
        digest = hashlib.sha256(readings.data).hexdigest()
        record = {**shared, "index": entry.first + index, "input_sha256": digest, **vars(verdict)}
        if isinstance(verdict, Verdict):
            record.pop("reconstruction", None)  # replay gives it again
            yield record, None if verdict.decision is Decision.ACCEPTED else readings
        else:
            *point, value = readings.tolist()
            yield record | {"point": point, "value": value}, None
