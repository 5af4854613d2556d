"""What a sensor's text means, in a cell or in a message: a number, on or off, or a status."""

import re
from functools import lru_cache

from fieldgate.readers.text.cells import FAILURE, SWITCHES, is_word, number, split_unit
from fieldgate.stale import STALE

# OPC's and Ignition's names for a bad quality, and the usual words in CF's flag_meanings.
BAD = re.compile(
    r"\b(bad|fail|fault|error|invalid|missing|nonfunctional|unavailable|disconnected|stale|timeout"
    r"|not ?connected|out ?(of|side)|last ?known|waiting ?for|no ?(data|comm))"
)
NOT_BAD = re.compile(r"good|uncertain|no ?(fail|fault|error)")


def says_bad(word: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", word).casefold()
    return not NOT_BAD.match(spaced) and bool(BAD.search(spaced) or FAILURE.match(word))


def reading_of(word: str, switch: bool) -> tuple[float | None, str]:
    """The reading and its unit. None is for a number in a form that is refused, such as <0.1."""
    if word.casefold() in SWITCHES:
        return SWITCHES[word.casefold()] if switch else STALE, ""
    return _quantity(word[:200])


@lru_cache(maxsize=2**14)
def _quantity(word: str) -> tuple[float | None, str]:
    digits, unit = split_unit(word)
    if unit and says_bad(word):  # such as "0 Bad"
        return STALE, ""
    mistyped = re.search(r"\d", word) and not re.search(r"[^\W\d_]|#", word)
    if is_word(digits) and not mistyped:
        return STALE, ""
    return number(digits), unit
