"""The audit trail. A verdict is written before it is answered, unless the disk is full or stuck."""

import hashlib
import itertools
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from fieldgate.bundle import Bundle
from fieldgate.decision import Decision
from fieldgate.observe import logs, metrics
from fieldgate.observe.audit_files import BLOCK_BYTES, AuditFolder
from fieldgate.streams.order import Action

STUCK_SECONDS = 2  # without progress, after which answers no longer wait for their records
CLOSING_SECONDS = 10
GATHERING_SECONDS = 0.05  # between two writes that no answer waits for
BACKLOG_BYTES = 2**26  # of records that no answer waits for
WRITE_BYTES = 2**18
LINE_BYTES = 1024  # ample for one of the usual length
PATHS_BYTES = 384  # ample for the three paths that a line gains when it is written
# A replay gives these, so no record holds them.
REPLAYED_KEYS = ("reconstruction", "band", "repaired", "coefficients", "coefficient_errors")

NO_WAIT: Future[None] = Future()
NO_WAIT.set_result(None)


@dataclass(slots=True)
class Entry:
    """A verdict, and what it was given for."""

    request_id: str
    source: str | None
    position: int  # in the request
    readings: NDArray[Any]  # a frame, or a point's coordinates and then its values
    verdict: Any
    seconds: float | None = None  # the time of a stream's frame
    history: bytes | None = None  # that it was judged with, where that was worked out
    follows_rejection: bool = False
    false_alarm: float | None = None  # where a check was given one

    @property
    def is_notable(self) -> bool:
        return self.follows_rejection or self.verdict.decision is not Decision.ACCEPTED

    @property
    def size(self) -> int:
        return 8 * self.readings.size + len(self.history or b"") + LINE_BYTES


@dataclass
class Act:
    """An operator's action on a source."""

    time: str
    request_id: str
    source: str
    action: Action
    sensor: str | None  # None for the whole plant
    note: str
    frame_time: str | float | None = None  # of the source's last frame before it

    def repeats(self, earlier: dict[str, Any]) -> bool:
        return all(getattr(self, key) == earlier[key] for key in ("request_id", "action", "sensor"))


@dataclass(slots=True)
class Order:
    bundle: Bundle[Any]
    entries: Sequence[Entry | Act]
    size: int
    time: str
    released: Future[None]  # done once it is written, or has been counted as a failure


class Audit:
    """With `complete` off it keeps only recent rejections for the page, and promises nothing."""

    def __init__(self, folder: AuditFolder, complete: bool = True) -> None:
        self.folder = folder.path
        self.complete = complete
        self._files = folder
        self._failing = False
        self._changed = threading.Condition()  # over what follows
        self._orders: deque[Order] = deque()  # with those that are being written
        self._backlog = 0
        self._progress = 0.0  # when the writer last moved

    def start(self) -> None:
        # A daemon, so that a write that never returns cannot keep the process from exiting.
        threading.Thread(target=self._work, name="audit", daemon=True).start()

    def record(self, bundle: Bundle[Any], entries: Sequence[Entry | Act]) -> Future[None]:
        """The answer must wait for the result, which is what slows requests to the disk's pace."""
        if not self.complete:
            entries = [entry for entry in entries if isinstance(entry, Entry) and entry.is_notable]
        if not entries:
            return NO_WAIT
        released: Future[None] = Future() if self.complete else NO_WAIT
        if self.complete:
            released.set_running_or_notify_cancel()  # so that no waiter can cancel it
        size = sum(entry.size if isinstance(entry, Entry) else LINE_BYTES for entry in entries)
        order = Order(bundle, entries, size, logs.timestamp(time.time()), released)
        with self._changed:
            is_stuck = self._is_stuck()
            if is_stuck:
                self._give_up([order])
            if self._backlog > BACKLOG_BYTES and (is_stuck or not self.complete):
                return NO_WAIT
            if not self._orders:
                self._progress = time.monotonic()
            self._orders.append(order)
            self._backlog += order.size
            self._changed.notify_all()
        return released

    def check_progress(self) -> None:
        with self._changed:
            if self._is_stuck():
                self._give_up(self._orders)

    def close(self) -> None:
        deadline = time.monotonic() + CLOSING_SECONDS
        with self._changed:
            while self._orders and not self._is_stuck() and time.monotonic() < deadline:
                self._changed.wait(GATHERING_SECONDS)
            lost = sum(len(order.entries) for order in self._orders)
        if lost and self.complete:
            logs.error("audit incomplete", f"up to {lost} verdicts were never written", lost=lost)

    def _is_stuck(self) -> bool:
        return bool(self._orders) and time.monotonic() - self._progress > STUCK_SECONDS

    def _give_up(self, orders: Sequence[Order]) -> None:
        """They are still written if the disk comes back."""
        for order in orders:
            if not order.released.done():
                self._fail(len(order.entries), f"a write to {self.folder} has not returned")
                order.released.set_result(None)

    def _work(self) -> None:
        while True:
            self._write_waiting()
            if not (self.complete or self._orders):
                time.sleep(GATHERING_SECONDS)

    def _write_waiting(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._orders)
            bundle = self._orders[0].bundle
            orders = list(itertools.takewhile(lambda order: order.bundle is bundle, self._orders))
        self._write(bundle, orders)
        with self._changed:
            for order in orders:
                self._backlog -= self._orders.popleft().size
                if not order.released.done():
                    order.released.set_result(None)
            self._changed.notify_all()

    def _write(self, bundle: Bundle[Any], orders: list[Order]) -> None:
        lines = [(order, entry) for order in orders for entry in order.entries]
        at_once = 1 + WRITE_BYTES * len(lines) // sum(order.size for order in orders)
        for start in range(0, len(lines), at_once):
            part = lines[start : start + at_once]
            try:
                self._append(bundle, part)
                self._failing = False
            except Exception as error:
                self._fail(sum(not order.released.done() for order, _ in part), str(error))
            self._progress = time.monotonic()

    def _append(self, bundle: Bundle[Any], lines: list[tuple[Order, Entry | Act]]) -> None:
        records = [_record(bundle.manifest, order.time, entry) for order, entry in lines]
        kept = [
            (record, entry)
            for record, (_, entry) in zip(records, lines, strict=True)
            if isinstance(entry, Entry) and entry.is_notable and "point" not in record
        ]
        frames = [np.asarray(entry.readings, "<f8") for _, entry in kept]
        histories = b"".join(entry.history or b"" for _, entry in kept)
        size = len(orjson.dumps(records)) + PATHS_BYTES * len(records)
        size += sum(frame.nbytes for frame in frames) + len(histories)
        segment = self._files.segment(bundle, size + BLOCK_BYTES * (bool(kept) + bool(histories)))
        frames_file, histories_file = segment.next_files()
        for record in records:
            record["bundle"] = segment.bundle
        start = 0
        for index, (record, entry) in enumerate(kept):
            record["kept"] = {"file": frames_file, "index": index}
            if entry.history is not None:
                place = {"file": histories_file, "start": start, "bytes": len(entry.history)}
                record["kept"] |= {"seconds": entry.seconds, "history": place}
                start += len(entry.history)
        segment.append(b"\n".join(map(orjson.dumps, records)) + b"\n", frames, histories)

    def _fail(self, verdicts: int, cause: str) -> None:
        if self.complete:
            metrics.AUDIT_FAILURES.add(amount=verdicts)
        if not self._failing:
            what = "verdicts" if self.complete else "the page's recent rejections"
            logs.error("audit failed", f"{what} are going unrecorded: {cause}")
        self._failing = True


def _record(manifest: Any, stamp: str, entry: Entry | Act) -> dict[str, Any]:
    model = {"name": manifest.name, "version": manifest.version}
    if isinstance(entry, Act):
        return vars(entry) | {"model": model}
    readings = np.ascontiguousarray(entry.readings, "<f8")  # one hash, whatever form they came in
    answer = dict(vars(entry.verdict))
    if "time" in answer:
        answer["frame_time"] = answer.pop("time")
        for key in REPLAYED_KEYS:
            answer.pop(key, None)
    else:
        numbers = readings.tolist()
        answer["point"] = numbers[: -len(manifest.measured)]
        values = numbers[-len(manifest.measured) :]
        if manifest.several:
            answer["values"] = dict(zip(manifest.measured, values, strict=True))
        else:
            answer["value"] = values[0]
        if entry.false_alarm:
            answer["false_alarm"] = entry.false_alarm
    return {
        "time": stamp,
        "request_id": entry.request_id,
        "source": entry.source,
        "model": model,
        "index": entry.position,
        "input_sha256": hashlib.sha256(readings.data).hexdigest(),
        **answer,
    }
