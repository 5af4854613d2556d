"""Quality flags, as historians and brokers send them beside each sensor's readings."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fieldgate.gate.layouts import Codes
from fieldgate.readers.names import plain_name
from fieldgate.readers.sensors.words import says_bad

FLAG = re.compile(
    r"(?P<sensor>.*?)[\W_]*(?P<kind>status|(opc_?)?quality|qc|flag|dataintegrity)"
    r"([_/]?(flag|code|symbol))?(\.\d+)?(?P<station>/[^/]*)?"
)
VALUE = re.compile(r"[\W_]+value$")
OPC_UA: Codes = [(1 << 31, 1 << 31)]  # the top bit. Its 0 is good
OPC_DA: Codes = [(~0xFF3F, 0)]  # a low byte under 64, so its 0 is bad. The high one is the vendor's
# Bad in every scheme that has them: OPC UA's, Ignition's 512 to 780, and the likes of 0x118.
ALWAYS_BAD: Codes = [*OPC_UA, *((~0x3F, high << 8) for high in (1, 2, 3))]


def flag_columns(
    titles: Sequence[str], sensors: Collection[int], sole: int | None
) -> dict[int, int]:
    """The sensor's column for each column of flags, which is named after it or else follows it.

    One "Quality" among many sensors may be the product's, so it only counts for a `sole` one.
    Where a sensor has several, the one that applies comes first.
    """
    named = {c: FLAG.fullmatch(plain_name(t)) for c, t in enumerate(titles) if c not in sensors}
    found = {column: match for column, match in named.items() if match}
    by_name = {VALUE.sub("", plain_name(titles[column])): column for column in sensors}
    bare = Counter(match["kind"] for match in found.values() if not match["sensor"])
    owners: dict[int, int | None] = {}
    for column, match in found.items():
        if match["sensor"]:
            owners[column] = by_name.get(match["sensor"] + (match["station"] or ""))
        elif sole is None and bare[match["kind"]] > 1:
            owners[column] = column - 1
        else:
            owners[column] = sole
    ranked = sorted(
        owners, key=lambda c: (found[c]["kind"] == "status", "opc" not in found[c]["kind"])
    )
    return {c: owner for c in ranked if (owner := owners[c]) is not None and owner in sensors}


def is_bad(flag: str, codes: Codes) -> bool:
    code = code_of(flag)
    return says_bad(flag) if code is None else any(code & mask == bits for mask, bits in codes)


def code_of(flag: str) -> int | None:
    found = re.fullmatch(r"(?P<hex>0x[\da-f]{1,16})|(-?\d{1,20})([.,]0+)?", flag.casefold())
    if not found:
        return None
    return int(found["hex"], 16) if found["hex"] else int(found[2])


def opc_codes(flags: Iterable[str]) -> Codes:
    """OPC DA shows by a good code such as 192, or by having only its own, which are fours."""
    codes = [code for code in map(code_of, flags) if code and 0 < code < 2**16]
    good = any(code & 0xC0 == 0xC0 for code in codes)
    own = max(codes, default=0) > 8 and all(code % 4 == 0 and code < 96 for code in codes)
    return ALWAYS_BAD + OPC_DA if good or own else ALWAYS_BAD


def described_codes(attributes: Mapping[str, Any]) -> Codes | None:
    """The bad ones among CF's flag_meanings."""
    if "flag_meanings" not in attributes:
        return None
    meanings = " ".join(np.ravel(attributes["flag_meanings"]).astype(str)).split()
    masks = attributes.get("flag_masks", [-1] * len(meanings))
    values = attributes.get("flag_values", masks)
    pairs = zip(_whole_numbers(masks), _whole_numbers(values), strict=False)
    return [pair for pair, meaning in zip(pairs, meanings, strict=False) if says_bad(meaning)]


def _whole_numbers(attribute: Any) -> list[int]:
    """Some files have them as text."""
    return [
        int(float(n)) for n in re.findall(r"-?[\d.]+", " ".join(np.ravel(attribute).astype(str)))
    ]
