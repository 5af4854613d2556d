"""One thread runs the models, on whatever arrived during its last run: no request awaits a timer.

Lanes take turns of a few milliseconds, so that a large request or a slow model starves nobody.
The thread takes each turn itself, since under a flood the event loop would be late with it.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Hashable
from queue import SimpleQueue
from typing import Any

from fieldgate.engine.context import Context
from fieldgate.engine.lane import Items, Job, Lane, Operation, run_batch
from fieldgate.engine.limits import UnavailableError, Unwanted, overloaded
from fieldgate.errors import InputError
from fieldgate.observe import logs, metrics

TURN_SECONDS = 0.007  # for each thread of a model, which shares out only a large batch
SHORTEST_RUN_SECONDS = 1e-4  # that the clock is trusted to measure
HUNG_SECONDS = 60
SIZE_CLASS_BYTES = 2**13  # the lanes are for requests under 2, 8, 32, ... times this
POLLS_BEFORE_WAKING = 3  # a few microseconds, unless more requests have already arrived

# Gets a part of a request's items, where that part starts, and its results.
Take = Callable[[Any, int, Any], Awaitable[Any]]


class Batcher:
    def __init__(self, queue_seconds: float, threads: int) -> None:
        self.requests = 0
        self._queue_seconds = queue_seconds
        self._turn_seconds = TURN_SECONDS * threads
        # Where the thread does all the work, waiting for a core or the GIL must not shrink a turn.
        self._turn_clock = time.thread_time if threads == 1 else time.perf_counter
        self._lanes: dict[tuple[str, Hashable, int], Lane] = {}
        self._busy_lanes: set[Lane] = set()
        self._dead = False
        self._wake_ups: SimpleQueue[bool] = SimpleQueue()
        self._lock = threading.Lock()  # over what follows, and the lanes' jobs
        self._turns: deque[Lane] = deque()
        self._running: list[Job] = []
        self._started = 0.0  # when the running batch did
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

    def admit(self, model: str, operation: Hashable, size: int) -> Lane:
        """The lane for a request of this many bytes, unless it has its share of a full queue."""
        if self._dead:
            raise _no_inference()
        key = (model, operation, (size // SIZE_CLASS_BYTES).bit_length() // 2)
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
        least: int,
        context: Context,
        take: Take,
    ) -> list[Any]:
        """Run the operation on `least` items or more at a time, and `take` each part's results."""
        taken = []
        start = 0
        self.requests += 1
        self._busy_lanes.add(lane)
        lane.waiting += len(items)
        try:
            while start < len(items):
                part = items[start : start + max(lane.turn_items, least)]
                job = Job(operation, part, context, self._loop.create_future())
                self._enqueue(lane, job, is_continued=start > 0)
                taken.append(await take(part, start, await job.result))
                start += len(part)
                lane.waiting -= len(part)
        finally:
            self.requests -= 1
            lane.waiting -= len(items) - start
            if not lane.waiting:
                self._busy_lanes.discard(lane)
        return taken

    def _enqueue(self, lane: Lane, job: Job, is_continued: bool) -> None:
        if self._dead:
            raise _no_inference()
        with self._lock:
            if not lane.jobs:
                self._turns.append(lane)
            if is_continued:  # or all the large requests would advance together, and all end late
                lane.jobs.appendleft(job)
            else:
                lane.jobs.append(job)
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
                self._running = []
                self._asleep = True
                return False
            lane = self._turns.popleft()
            batch, abandoned = lane.next_batch()
            if lane.jobs:
                self._turns.append(lane)
            self._started = time.monotonic()
            self._running = batch + abandoned
        outcomes = (self._run_timed(lane, batch) if batch else []) + [Unwanted() for _ in abandoned]
        self._loop.call_soon_threadsafe(_finish, self._running, outcomes)
        return True

    def _run_timed(self, lane: Lane, batch: list[Job]) -> list[Any]:
        start = self._turn_clock()
        outcomes = run_batch(batch)
        spent = max(self._turn_clock() - start, SHORTEST_RUN_SECONDS)
        items = sum([len(job.part) for job in batch])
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
        metrics.BATCH_SIZE.observe(items, (lane.model,))
        return outcomes

    def _fail_all(self, error: BaseException) -> None:
        logs.error("inference stopped", f"restart the server: {error!r}", error)
        self._dead = True
        jobs = [*self._running, *(job for lane in self._turns for job in lane.jobs)]
        _finish(jobs, [_no_inference() for _ in jobs])


def _finish(jobs: list[Job], outcomes: list[Any]) -> None:
    for job, outcome in zip(jobs, outcomes, strict=True):
        if job.result.done():  # cancelled at shutdown
            continue
        if isinstance(outcome, Exception):
            job.result.set_exception(outcome)
        else:
            job.result.set_result(outcome)


def _no_inference() -> UnavailableError:
    return UnavailableError("inference has stopped on this server; try another")
