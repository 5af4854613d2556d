"""The stated limits, and the errors that end a request."""

from fieldgate.errors import FieldgateError, TooLargeError
from fieldgate.observe import metrics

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
