"""A lane: the waiting requests of one model, operation and size, and how fast they run."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldgate.engine.context import Context
from fieldgate.loading import Model

FIRST_TURN_ITEMS = 16
GUESSED_SECONDS_A_BYTE = 1e-8  # until a lane has been timed
SPEED_DECAY = 0.9  # the weight that earlier turns keep in the estimate
GUESS_ITEMS = 64  # the weight of the first guess, since a first turn is slow
# A turn counts for at most this many times its expected time, plus these seconds.
STALL_FACTOR = 4
STALL_SECONDS = 0.05

Items = NDArray[Any] | list[Any]
# A function of (items, model, *options), whose result can be sliced like the items; the model;
# and the options. Requests of equal operations share a batch.
Operation = tuple[Callable[..., Any], Model, *tuple[Any, ...]]


@dataclass(slots=True)
class Job:
    """As much of a request as fits in a turn."""

    operation: Operation
    part: Items
    context: Context
    result: asyncio.Future[Any]


@dataclass(slots=True, eq=False)
class Lane:
    model: str
    jobs: deque[Job] = field(default_factory=deque)
    waiting: int = 0  # items accepted and not yet run
    seconds_an_item: float = 0.0
    turn_items: int = FIRST_TURN_ITEMS
    _timed_items: float = GUESS_ITEMS

    def guess_speed(self, bytes_an_item: float) -> None:
        self.seconds_an_item = self.seconds_an_item or GUESSED_SECONDS_A_BYTE * bytes_an_item

    def learn_speed(self, items: int, seconds: float) -> None:
        # One stall must not make a short queue look full.
        seconds = min(seconds, STALL_FACTOR * items * self.seconds_an_item + STALL_SECONDS)
        earlier = SPEED_DECAY * self._timed_items
        self._timed_items = earlier + items
        self.seconds_an_item = (earlier * self.seconds_an_item + seconds) / self._timed_items

    def next_batch(self) -> tuple[list[Job], list[Job]]:
        """A turn's worth of jobs, and those passed over because nobody wants them now."""
        batch: list[Job] = []
        abandoned = []
        room = self.turn_items
        while self.jobs and (not batch or _joins(self.jobs[0], batch[0], room)):
            job = self.jobs.popleft()
            if not job.context.is_wanted:
                abandoned.append(job)
            else:
                batch.append(job)
                room -= len(job.part)
        return batch, abandoned


def run_batch(batch: list[Job]) -> list[Any]:
    """Each job's results, or its error. A batch that fails is halved to find the culprit."""
    function, *arguments = batch[0].operation
    try:
        if len(batch) == 1:
            return [function(batch[0].part, *arguments)]
        parts = [job.part for job in batch]
        items = list(chain(*parts)) if isinstance(parts[0], list) else np.concatenate(parts)
        results = function(items, *arguments)
    except Exception as error:
        half = len(batch) // 2
        return run_batch(batch[:half]) + run_batch(batch[half:]) if half else [error]
    outcomes = []
    start = 0
    for job in batch:
        stop = start + len(job.part)
        outcomes.append(results[start:stop])
        start = stop
    return outcomes


def _joins(job: Job, first: Job, room: int) -> bool:
    return len(job.part) <= room and job.operation == first.operation
