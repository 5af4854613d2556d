"""One thread runs the models, on whatever arrived during its last run: no request awaits a timer.

Requests of one model, operation and size share a lane. Lanes take turns of a few milliseconds,
so that a large request or a slow model starves nobody. Only the event loop touches them.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldgate.server import logs, metrics
from fieldgate.server.connection import Connection
from fieldgate.server.limits import ClientGone, HttpError, overloaded

TURN_SECONDS = 0.005  # for each thread of a model, which shares out only a large batch
FIRST_TURN_ITEMS = 16
MEMORY_OF_SPEED = 0.9  # the weight that earlier runs keep in a lane's estimate
STALL_SECONDS = 60

# A function of (items, *arguments) whose result can be sliced like the items, then the arguments.
Operation = tuple[Any, ...]


@dataclass(slots=True)
class Piece:
    operation: Operation
    items: NDArray[Any]
    connection: Connection
    result: asyncio.Future[Any]


@dataclass(slots=True, eq=False)
class Lane:
    model: str
    turn_seconds: float
    pieces: deque[Piece] = field(default_factory=deque)
    waiting: int = 0  # items accepted and not yet run
    seconds_an_item: float = 0.0
    turn_items: int = FIRST_TURN_ITEMS
    _timed_items: float = 0.0

    def learn(self, items: int, seconds: float) -> None:
        earlier = MEMORY_OF_SPEED * self._timed_items
        self._timed_items = earlier + items
        self.seconds_an_item = (earlier * self.seconds_an_item + seconds) / self._timed_items
        self.turn_items = max(1, int(self.turn_seconds / max(self.seconds_an_item, 1e-7)))

    def next_batch(self) -> list[Piece]:
        batch: list[Piece] = []
        room = self.turn_items
        while self.pieces and room > 0:
            if batch and self.pieces[0].operation != batch[0].operation:
                break
            piece = self.pieces.popleft()
            if piece.connection.gone:
                _settle(piece, ClientGone())
            else:
                batch.append(piece)
                room -= len(piece.items)
        return batch


class Batcher:
    def __init__(self, queue_seconds: float, threads: int) -> None:
        self.requests = 0
        self._queue_seconds = queue_seconds
        self._turn_seconds = TURN_SECONDS * threads
        self._lanes: dict[tuple[str, str, int], Lane] = {}
        self._busy_lanes: set[Lane] = set()
        self._turns: deque[Lane] = deque()
        self._running: list[Piece] = []
        self._started = 0.0
        self._turn_is_due = False
        self._dead = False
        self._inbox: SimpleQueue[tuple[Lane, list[Piece]]] = SimpleQueue()

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._work, name="inference", daemon=True).start()

    @property
    def healthy(self) -> bool:
        stalled = self._running and time.monotonic() - self._started > STALL_SECONDS
        return not (self._dead or stalled)

    def work_seconds(self) -> float:
        seconds = 0.0
        for lane in self._busy_lanes:
            seconds += lane.waiting * lane.seconds_an_item
        return seconds

    def admit(self, model: str, operation: str, size: int) -> Lane:
        """The lane for a request of this many bytes, unless it has its share of a full queue."""
        if self._dead:
            raise _no_inference()
        key = (model, operation, (size >> 13).bit_length() // 2)
        lane = self._lanes.get(key) or self._lanes.setdefault(key, Lane(model, self._turn_seconds))
        work = lane.waiting * lane.seconds_an_item
        if work * len(self._busy_lanes) >= self._queue_seconds <= self.work_seconds():
            raise overloaded("queue")
        return lane

    async def run(
        self,
        lane: Lane,
        operation: Operation,
        items: NDArray[Any],
        connection: Connection,
        take: Callable[[NDArray[Any], Any], None],
    ) -> None:
        """Run the operation on the items, a turn's worth at a time, handing each part to `take`."""
        left = len(items)
        lane.waiting += left
        self._busy_lanes.add(lane)
        self.requests += 1
        try:
            while left:
                part = items[len(items) - left :][: lane.turn_items] if len(items) > 1 else items
                piece = Piece(operation, part, connection, self._loop.create_future())
                self._enqueue(lane, piece)
                take(part, await piece.result)
                left -= len(part)
                lane.waiting -= len(part)
        finally:
            self.requests -= 1
            lane.waiting -= left
            if not lane.waiting:
                self._busy_lanes.discard(lane)

    def _enqueue(self, lane: Lane, piece: Piece) -> None:
        if self._dead:
            raise _no_inference()
        if not lane.pieces:
            self._turns.append(lane)
        lane.pieces.append(piece)
        if not self._turn_is_due:
            self._turn_is_due = True
            self._loop.call_soon(self._next_turn)  # after the other requests that are ready now

    def _next_turn(self) -> None:
        while self._turns:
            lane = self._turns.popleft()
            self._running = lane.next_batch()
            if lane.pieces:
                self._turns.append(lane)
            if self._running:
                self._started = time.monotonic()
                self._inbox.put((lane, self._running))
                return
        self._turn_is_due = False

    def _work(self) -> None:
        try:
            while True:
                self._run_turn(*self._inbox.get())
        except BaseException as error:
            if not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._fail_all, error)

    def _run_turn(self, lane: Lane, batch: list[Piece]) -> None:
        self._loop.call_soon_threadsafe(self._finish_turn, lane, _outcomes(batch))

    def _finish_turn(self, lane: Lane, outcomes: list[Any]) -> None:
        items = 0
        for piece, outcome in zip(self._running, outcomes, strict=True):
            items += len(piece.items)
            _settle(piece, outcome)
        self._running = []
        lane.learn(items, time.monotonic() - self._started)
        metrics.BATCH_SIZE.labels(lane.model).observe(items)
        self._loop.call_soon(self._next_turn)  # after the large requests have queued their next

    def _fail_all(self, error: BaseException) -> None:
        logs.error("inference stopped", "the inference thread died; restart the server", error)
        self._dead = True
        for piece in [*self._running, *(piece for lane in self._turns for piece in lane.pieces)]:
            _settle(piece, _no_inference())
        self._turns.clear()


def _outcomes(batch: list[Piece]) -> list[Any]:
    """Each piece's results, or its error. A batch that fails is halved to find the culprit."""
    function, *arguments = batch[0].operation
    try:
        if len(batch) == 1:
            return [function(batch[0].items, *arguments)]
        results = function(np.concatenate([piece.items for piece in batch]), *arguments)
    except Exception as error:
        half = len(batch) // 2
        return _outcomes(batch[:half]) + _outcomes(batch[half:]) if half else [error]
    outcomes, start = [], 0
    for piece in batch:
        stop = start + len(piece.items)
        outcomes.append(results[start:stop])
        start = stop
    return outcomes


def _settle(piece: Piece, outcome: Any) -> None:
    if piece.result.done():  # cancelled at shutdown
        return
    if isinstance(outcome, Exception):
        piece.result.set_exception(outcome)
    else:
        piece.result.set_result(outcome)


def _no_inference() -> HttpError:
    return HttpError(503, "inference has stopped on this server; try another")
