"""A lane: the waiting requests of one model, operation and size, and how fast they run."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldgate.loading import Model

FIRST_TURN_ITEMS = 16
SPEED_DECAY = 0.9  # the weight that earlier turns keep in the estimate
STALL_ALLOWANCE_SECONDS = 0.05

Items = NDArray[Any] | list[Any]
# A function of (items, model, *options), whose result can be sliced like the items; the model;
# and the options. Requests of equal operations share a batch.
Operation = tuple[Callable[..., Any], Model, *tuple[Any, ...]]


@dataclass(slots=True)
class Piece:
    """A request's items, or as many of them as fit in a turn."""

    operation: Operation
    items: Items
    is_wanted: Callable[[], bool]
    result: asyncio.Future[Any]

    def settle(self, outcome: Any) -> None:
        if self.result.done():  # cancelled at shutdown
            return
        if isinstance(outcome, Exception):
            self.result.set_exception(outcome)
        else:
            self.result.set_result(outcome)


@dataclass(slots=True, eq=False)
class Lane:
    model: str
    pieces: deque[Piece] = field(default_factory=deque)
    waiting: int = 0  # items accepted and not yet run
    seconds_an_item: float = 0.0
    turn_items: int = FIRST_TURN_ITEMS
    _timed_items: float = 4 * FIRST_TURN_ITEMS  # a first turn is slow, and must not count for much

    def learn_speed(self, items: int, seconds: float) -> None:
        # One stall must not make a short queue look full.
        seconds = min(seconds, 4 * items * self.seconds_an_item + STALL_ALLOWANCE_SECONDS)
        earlier = SPEED_DECAY * self._timed_items
        self._timed_items = earlier + items
        self.seconds_an_item = (earlier * self.seconds_an_item + seconds) / self._timed_items

    def next_batch(self) -> tuple[list[Piece], list[Piece]]:
        """A turn's worth of pieces, and those passed over because nobody wants them now."""
        batch: list[Piece] = []
        abandoned = []
        room = self.turn_items
        while self.pieces and (not batch or _joins(self.pieces[0], batch[0], room)):
            piece = self.pieces.popleft()
            if not piece.is_wanted():
                abandoned.append(piece)
            else:
                batch.append(piece)
                room -= len(piece.items)
        return batch, abandoned


def run_batch(batch: list[Piece]) -> list[Any]:
    """Each piece's results, or its error. A batch that fails is halved to find the culprit."""
    function, *arguments = batch[0].operation
    try:
        if len(batch) == 1:
            return [function(batch[0].items, *arguments)]
        parts = [piece.items for piece in batch]
        items = list(chain(*parts)) if isinstance(parts[0], list) else np.concatenate(parts)
        results = function(items, *arguments)
    except Exception as error:
        half = len(batch) // 2
        return run_batch(batch[:half]) + run_batch(batch[half:]) if half else [error]
    outcomes, start = [], 0
    for piece in batch:
        stop = start + len(piece.items)
        outcomes.append(results[start:stop])
        start = stop
    return outcomes


def _joins(piece: Piece, first: Piece, room: int) -> bool:
    return len(piece.items) <= room and piece.operation == first.operation
