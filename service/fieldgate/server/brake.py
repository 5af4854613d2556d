"""The pacing of refusals."""

import time

from fieldgate.engine.limits import MIB
from fieldgate.server.call import Call

RETRY_SECONDS = 1


class Pace:
    """Spaces requests out in time, but delays none by more than it was asked to wait."""

    def __init__(self, requests_a_second: float, bytes_a_second: float) -> None:
        self._requests_a_second = requests_a_second
        self._bytes_a_second = bytes_a_second
        self._free_at = 0.0

    def delay(self, now: float, size: int) -> float:
        delay = max(self._free_at - now, 0)
        share = 1 / self._requests_a_second + size / self._bytes_a_second
        self._free_at = now + min(delay + share, RETRY_SECONDS)
        return delay


class Brake:
    """A refused body must still be read, and a flood of them would crowd out the accepted work."""

    def __init__(self) -> None:
        self._patient = Pace(10_000, 640 * MIB)  # about half a core
        self._impatient = Pace(2000, 256 * MIB)  # for clients that ignore Retry-After

    def delay(self, refused: Call) -> float:
        now, connection = time.monotonic(), refused.connection
        pace = self._patient if now - connection.refused_at >= RETRY_SECONDS else self._impatient
        delay = pace.delay(now, refused.declared_size())
        connection.refused_at = now + delay
        return delay
