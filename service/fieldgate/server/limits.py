"""The stated limits, and the account of the memory that requests hold."""

from fieldgate.errors import FieldgateError, TooLargeError
from fieldgate.server import metrics

KIB, MIB = 2**10, 2**20

MAX_HEADER_BYTES = 64 * KIB
MAX_PIPELINED = 64
MAX_BODY_BYTES = 64 * MIB  # before and after decompression
MAX_JSON_ITEMS = 5_000_000  # each costs a Python object, many times the size of its text
MAX_FIELDS = 50_000
MAX_READINGS = 2**24  # in all the fields of a request
MAX_EXPLAINED_READINGS = 2**21  # each comes back as a number of the reconstruction
MAX_POINTS = 1_000_000
MAX_CHECKED_POINTS = 250_000
MAX_TAG_LENGTH = 128  # of a source or a request id

PREDICTION_BYTES = 130  # of the answer, for one point
READING_BYTES = 250
MEMORY_BYTES = 256 * MIB
ARRIVING_BYTES = 64 * MIB  # reading more at once would hold up the probes
SMALL_REQUEST_BYTES = 256 * KIB
SMALL_REQUEST_RESERVE = 64 * MIB


class HttpError(FieldgateError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class ClientGone(Exception):
    """Nobody is left to read the answer."""


def overloaded(reason: str) -> HttpError:
    metrics.REFUSALS.labels(reason).inc()
    return HttpError(429, f"the server's {reason} is full; send this again in a second")


def check_readings(count: int) -> None:
    """Before whole numbers become floats, which take up to eight times the room."""
    if count > MAX_READINGS:
        raise TooLargeError(f"{count} readings are more than the {MAX_READINGS} allowed")


class Memory:
    """Bytes of bodies, readings and answers that are in flight."""

    def __init__(self) -> None:
        self.used = 0
        self.claimed = 0  # for the parts of bodies that are yet to arrive

    def check_room(self, more: int, request_bytes: int) -> None:
        reserve = SMALL_REQUEST_RESERVE if request_bytes <= SMALL_REQUEST_BYTES else 0
        if self.used + self.claimed + more > MEMORY_BYTES + reserve:
            raise overloaded("memory")

    def claim(self, size: int) -> None:
        """Room for a whole body, or many uploads would each get part of the way and none end."""
        self.check_room(size, size)
        if size > SMALL_REQUEST_BYTES and self.claimed > ARRIVING_BYTES:
            raise overloaded("queue")
        self.claimed += size
