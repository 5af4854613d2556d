"""Errors that are the user's to fix: each message names the cause, each class an HTTP status."""

import warnings

from pydantic import ValidationError


class FieldgateError(Exception):
    status = 500


class InputError(FieldgateError, ValueError):
    """Readings, points or options that are malformed."""

    status = 400


class TooLargeError(InputError):
    """Input past a stated limit."""

    status = 413


class BundleError(FieldgateError):
    """A bundle that is missing, damaged or cannot be written."""


class DeviceError(FieldgateError):
    """The device that was asked for is absent, or disagrees with the bundle's reference."""


class ProblemError(FieldgateError):
    """A problem file, or its data, from which no trustworthy model can be made."""


class InputNote(UserWarning):
    """Something in the input that was left out or assumed. Commands print it as a note."""


def note(message: str) -> None:
    warnings.warn(message, InputNote, stacklevel=2)


def name_faulty_keys(error: ValidationError) -> str:
    """The first few faults of a validation, each under its dotted key, without the input."""
    faults = []
    for fault in error.errors(include_input=False)[:5]:
        key = ".".join(str(part) for part in fault["loc"])
        unknown = fault["type"] == "extra_forbidden"
        message = "unknown key" if unknown else fault["msg"].removeprefix("Value error, ")
        faults.append(f"{key}: {message}" if key else message)
    return "; ".join(faults)
