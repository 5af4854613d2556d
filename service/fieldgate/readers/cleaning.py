"""Numbers that stand for a gap, rows that are copies of others, and readings in another unit."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from fieldgate.errors import InputError, note
from fieldgate.readers.numbers import Array
from fieldgate.readers.tuning import FAR_IF_USUAL, FAR_OTHERWISE
from fieldgate.stale import STALE

# Nines, the ends of the integer types, and the huge values that formats fill gaps with.
USUAL_SENTINEL = re.compile(r"-?9{3,}(\.9+|\.25)?|-99(\.9+)?|-?3276[78]|65535|.*e\+([2-9]\d|\d{3})")
SPELLINGS = {
    "°C": r"(°|deg(rees?)?)?c(elsius)?",
    "°F": r"(°|deg(rees?)?)?f(ahrenheit)?",
    "K": r"(deg(rees?)?)?k(elvins?)?",
    "Pa": r"pa(scals?)?",
    "hPa": r"hpa|mbar|millibars?",
    "m": r"met(er|re)s?",
    "s": r"sec(ond)?s?",
    "%": r"percent",
    "°": r"deg(rees?)?(n(orth)?|e(ast)?)?",
}


def without_sentinels(values: Array, missing: Sequence[float]) -> Array:
    """STALE in place of the declared values, also where they were once rounded to float32."""
    if not len(missing):
        return values
    with np.errstate(over="ignore"):
        found = np.isin(values, [*missing, *np.array(missing, np.float32).tolist()])
    return np.where(found, STALE, values) if found.any() else values


def likely_sentinel(values: Array) -> float | None:
    """A value such as −9999 that stands alone, far outside all other readings."""
    finite = np.isfinite(values)

    def ends(among: Array) -> tuple[Any, Any]:  # a copy of a camera's frames would take gigabytes
        return values.min(where=among, initial=np.inf), values.max(where=among, initial=-np.inf)

    for suspect in ends(finite):
        low, high = ends(others := finite & (values != suspect))
        if low > high:
            return None
        spread, gap = float(high - low), min(abs(low - suspect), abs(high - suspect))
        usual = USUAL_SENTINEL.fullmatch(text := f"{suspect:.7g}")
        repeated = np.count_nonzero(finite & ~others) > 1 and suspect != 0 and spread > 0
        if gap > FAR_IF_USUAL * spread if usual else repeated and gap > FAR_OTHERWISE * spread:
            return float(text) if np.float32(text) == np.float32(suspect) else float(suspect)
    return None


def first_copies(rows: Array) -> Array:
    """True for each row, or frame, that is not an exact copy of an earlier one."""
    first: dict[bytes, int] = {}
    for index, row in enumerate(rows):
        first.setdefault(hashlib.blake2b(row.tobytes(), digest_size=16).digest(), index)
    kept = np.zeros(len(rows), bool)
    kept[list(first.values())] = True
    return kept


def distinct_fields(fields: Array, least: int = 0) -> Array:
    """The positions of the fields that are no copies, since a copy is no new evidence."""
    distinct = first_copies(fields)
    if copies := len(fields) - int(distinct.sum()):
        if distinct.sum() < least:
            raise InputError(
                f"{copies:,} of the {len(fields):,} fields are exact copies of others, which "
                f"leaves {distinct.sum()}; at least {least} different ones are needed"
            )
        note(
            f"fields that are exact copies of earlier ones were left out: {copies:,}, the first "
            f"at position {distinct.argmin()}"
        )
    return np.flatnonzero(distinct)


def check_unit(what: str, found: str | None, trained: str | None) -> None:
    if found and trained and not same_unit(found, trained):
        raise InputError(
            f"{what} is in {found[:60]!r}, and the model was trained on {trained[:60]!r}; "
            "convert it, or correct its unit"
        )


def same_unit(unit: str, other: str) -> bool:
    return unit == other or _unit_key(unit) == _unit_key(other)


def _unit_key(unit: str) -> str:
    """The same for the usual spellings of one unit. Letter case tells mPa from MPa."""
    unit = re.sub(r"\*\*|[\s_^.*]", "", unicodedata.normalize("NFKC", unit)).replace("L", "l")
    unit = re.sub(r"/([^\W\d]+)(\d?)", lambda per: f"{per[1]}-{per[2] or 1}", unit)
    spelled = (key for key, names in SPELLINGS.items() if re.fullmatch(names, unit, re.IGNORECASE))
    return next(spelled, unit.lower().removesuffix("s") if len(unit) > 4 else unit)
