"""A lane: the waiting requests of one model, operation and size, and how fast they run."""

import asyncio
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldgate.server.connection import Connection

FIRST_TURN_ITEMS = 16
MEMORY_OF_SPEED = 0.9  # the weight that earlier turns keep in the estimate
STALL_ALLOWANCE_SECONDS = 0.05

# A function of (items, *arguments) whose result can be sliced like the items, then the arguments.
Operation = tuple[Any, ...]


@dataclass(slots=True)
class Piece:
    """A request's items, or as many of them as fit in a turn."""

    operation: Operation
    items: NDArray[Any]
    connection: Connection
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
        earlier = MEMORY_OF_SPEED * self._timed_items
        self._timed_items = earlier + items
        self.seconds_an_item = (earlier * self.seconds_an_item + seconds) / self._timed_items

    def next_batch(self) -> tuple[list[Piece], list[Piece]]:
        """A turn's worth of pieces, and those passed over because their client has left."""
        batch: list[Piece] = []
        abandoned = []
        room = self.turn_items
        while self.pieces and (not batch or _joins(self.pieces[0], batch[0], room)):
            piece = self.pieces.popleft()
            if piece.connection.gone:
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
        results = function(np.concatenate([piece.items for piece in batch]), *arguments)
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
