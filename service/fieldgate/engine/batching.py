"""One thread runs the models, on whatever arrived during its last run: no request awaits a timer.

Lanes take turns of a few milliseconds, so that a large request or a slow model starves nobody.
The thread takes each turn itself, since under a flood the event loop would be late with it.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from fieldgate.engine.lane import Items, Lane, Operation, Piece, run_batch
from fieldgate.engine.limits import UnavailableError, Unwanted, overloaded
from fieldgate.errors import InputError
from fieldgate.observe import logs, metrics

TURN_SECONDS = 0.007  # for each thread of a model, which shares out only a large batch
GUESSED_SECONDS_A_READING = 4e-8  # until a lane has been timed
HUNG_SECONDS = 60
ANSWERS_AT_ONCE = 64
POLLS_BEFORE_WAKING = 3  # a few microseconds, unless more requests have already arrived


class Batcher:
    def __init__(self, queue_seconds: float, threads: int) -> None:
        self.requests = 0
        self._queue_seconds = queue_seconds
        self._turn_seconds = TURN_SECONDS * threads
        # Where the thread does all the work, waiting for a core or the GIL must not shrink a turn.
        self._turn_clock = time.thread_time if threads == 1 else time.perf_counter
        self._lanes: dict[tuple[str, str, int], Lane] = {}
        self._busy_lanes: set[Lane] = set()
        self._finished: deque[tuple[Piece, Any]] = deque()
        self._dead = False
        self._wake_ups: SimpleQueue[bool] = SimpleQueue()
        self._lock = threading.Lock()  # over what follows, and the lanes' pieces
        self._turns: deque[Lane] = deque()
        self._running: list[Piece] = []
        self._started = 0.0
        self._asleep = True

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._work, name="inference", daemon=True).start()

    def stop(self) -> None:
        self._wake_ups.put(False)

    @property
    def healthy(self) -> bool:
        hung = self._running and time.monotonic() - self._started > HUNG_SECONDS
        return not (self._dead or hung)

    def work_seconds(self) -> float:
        return sum(lane.waiting * lane.seconds_an_item for lane in self._busy_lanes)

    def admit(self, model: str, operation: str, size: int) -> Lane:
        """The lane for a request of this many bytes, unless it has its share of a full queue."""
        if self._dead:
            raise _no_inference()
        key = (model, operation, (size >> 13).bit_length() // 2)  # under 16 KiB, 64 KiB, ...
        lane = self._lanes.get(key) or self._lanes.setdefault(key, Lane(model))
        work = lane.waiting * lane.seconds_an_item
        has_its_share = work * len(self._busy_lanes) >= self._queue_seconds
        if has_its_share and self.work_seconds() >= self._queue_seconds:
            raise overloaded("queue")
        return lane

    async def run(
        self,
        lane: Lane,
        operation: Operation,
        items: Items,
        is_wanted: Callable[[], bool],
        take: Callable[[Any, Any], None],
    ) -> None:
        """Run the operation on the items, a turn's worth at a time, handing each part to `take`."""
        done, count = 0, len(items)
        lane.waiting += count
        lane.seconds_an_item = lane.seconds_an_item or GUESSED_SECONDS_A_READING * items[0].size
        self._busy_lanes.add(lane)
        self.requests += 1
        try:
            while done < count:
                part = items[done : done + lane.turn_items]
                piece = Piece(operation, part, is_wanted, self._loop.create_future())
                self._enqueue(lane, piece, is_under_way=done > 0)
                take(part, await piece.result)
                done += len(part)
                lane.waiting -= len(part)
        finally:
            self.requests -= 1
            lane.waiting -= count - done
            if not lane.waiting:
                self._busy_lanes.discard(lane)

    def _enqueue(self, lane: Lane, piece: Piece, is_under_way: bool) -> None:
        if self._dead:
            raise _no_inference()
        with self._lock:
            if not lane.pieces:
                self._turns.append(lane)
            # Otherwise all the large requests would advance together, and all be answered late.
            (lane.pieces.appendleft if is_under_way else lane.pieces.append)(piece)
            if self._asleep:
                self._asleep = False
                self._loop.call_soon(self._wake, POLLS_BEFORE_WAKING)

    def _wake(self, polls: int) -> None:
        if polls:
            self._loop.call_soon(self._wake, polls - 1)
        else:
            self._wake_ups.put(True)

    def _work(self) -> None:
        try:
            while self._wake_ups.get():
                while self._take_turn():
                    pass
        except BaseException as error:
            if not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._fail_all, error)

    def _take_turn(self) -> bool:
        with self._lock:
            if not self._turns:
                self._running, self._asleep = [], True
                return False
            lane = self._turns.popleft()
            batch, abandoned = lane.next_batch()
            if lane.pieces:
                self._turns.append(lane)
            self._started, self._running = time.monotonic(), batch
        outcomes = (self._run_timed(lane, batch) if batch else []) + [Unwanted() for _ in abandoned]
        self._loop.call_soon_threadsafe(self._finish, batch + abandoned, outcomes)
        return True

    def _run_timed(self, lane: Lane, batch: list[Piece]) -> list[Any]:
        start = self._turn_clock()
        outcomes = run_batch(batch)
        spent = max(self._turn_clock() - start, 1e-4)
        items = sum([len(piece.items) for piece in batch])
        errors = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
        if not all(isinstance(error, InputError) for error in errors):
            # If the model now fails on its own reference too, the fault is the device's, and ends
            # this thread: after a sticky CUDA error only a new process can use the GPU.
            batch[0].operation[1].verify()
        if not errors:
            fitting = max(1, int(items * self._turn_seconds / spent))
            # A short batch is mostly overhead, and no reason to shorten the next.
            overran = spent > self._turn_seconds
            lane.turn_items = fitting if overran else max(fitting, lane.turn_items)
            lane.learn_speed(items, time.monotonic() - self._started)
        metrics.BATCH_SIZE.observe(items, lane.model)
        return outcomes

    def _finish(self, pieces: list[Piece], outcomes: list[Any]) -> None:
        is_due = bool(self._finished)
        self._finished += zip(pieces, outcomes, strict=True)
        if not is_due:
            self._settle_some()

    def _settle_some(self) -> None:
        """Each answer brings a new request, so pacing them keeps the loop quick for the probes."""
        for _ in range(min(len(self._finished), ANSWERS_AT_ONCE)):
            piece, outcome = self._finished.popleft()
            piece.settle(outcome)
        if self._finished:
            self._loop.call_soon(self._settle_some)

    def _fail_all(self, error: BaseException) -> None:
        logs.error("inference stopped", f"restart the server: {error!r}", error)
        self._dead = True
        for piece in [*self._running, *(piece for lane in self._turns for piece in lane.pieces)]:
            piece.settle(_no_inference())


def _no_inference() -> UnavailableError:
    return UnavailableError("inference has stopped on this server; try another")
