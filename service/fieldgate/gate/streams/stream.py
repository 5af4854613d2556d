"""One source's frames in order, for Python programs."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np

from fieldgate.gate.verdict import Verdict

if TYPE_CHECKING:
    from fieldgate.gate.model import Gate

Time = str | float | date | np.datetime64


class Stream:
    """Keeps one source's history. Use a stream for each source, from one thread at a time.

    `history` is bytes of a fixed size. Store it and pass it to `Gate.stream` to go on later.
    """

    def __init__(self, gate: Gate, history: bytes | None = None) -> None:
        self._gate, self.history = gate, history

    def push(self, frame: Any, time: Time, explain: bool = False, repair: bool = False) -> Verdict:
        """Judge one frame with those before it.

        Args:
            frame: Readings by name, or an array, as for `Gate.classify`.
            time: When it was measured: a date, or a number in the unit of the training file.
            explain: Add the readings that were expected.
            repair: Add the frame with its suspects replaced, and the verdict that it then gets.
        """
        gate = self._gate
        self.history, verdict = gate.step(self.history, gate.seconds(time), frame, explain, repair)
        return verdict

    def extend(
        self, frames: Any, times: Iterable[Time], explain: bool = False, repair: bool = False
    ) -> list[Verdict]:
        """Push many frames, each with its time. The verdicts are the same, and come far faster."""
        gate = self._gate
        seconds = [gate.seconds(time) for time in times]
        self.history, verdicts = gate.run(self.history, seconds, frames, explain, repair)
        return verdicts
