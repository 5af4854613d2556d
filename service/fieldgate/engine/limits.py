"""The stated limits of one request, and the errors that end one."""

from fieldgate.errors import FieldgateError, TooLargeError
from fieldgate.observe import metrics

KIB = 2**10
MIB = 2**20

MAX_BODY_BYTES = 64 * MIB + 64 * KIB  # MAX_READINGS as float32, and the header of their format
MAX_JSON_ITEMS = 5_000_000  # each costs a Python object, many times the size of its text
MAX_FIELDS = 50_000
MAX_STREAM_FRAMES = 10_000  # their verdicts are stored, to answer a retry
MAX_READINGS = 2**24  # in all the frames of a request
MAX_EXPLAINED_READINGS = 2**21  # with explain or repair, each comes back as a number
MAX_POINTS = 1_000_000  # times the solutions that are predicted at each
MAX_CHECKED_POINTS = 250_000
MAX_TAG_LENGTH = 128  # of a source or a request id

PREDICTION_BYTES = 130  # of the answer, for one solution at one point
READING_BYTES = 250


class NotFoundError(FieldgateError):
    status = 404


class OverloadedError(FieldgateError):
    """There is no room for the request now."""

    status = 429


class UnavailableError(FieldgateError):
    """Something that the request needs has stopped."""

    status = 503


class Unwanted(Exception):
    """Nobody is left to read the answer."""


def overloaded(reason: str) -> OverloadedError:
    metrics.REFUSALS.add(reason)
    return OverloadedError(f"the server's {reason} is full; send this again in a second")


def check_count(count: int, most: int, what: str) -> None:
    if count > most:
        raise TooLargeError(f"{count} {what} are more than the {most} allowed; send them in parts")


def check_readings(count: int) -> None:
    """Before whole numbers become floats, which take up to eight times the room."""
    check_count(count, MAX_READINGS, "readings")
