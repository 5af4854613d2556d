"""Quality flags, as historians and brokers send them beside each sensor's readings."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from fieldgate.gate.layouts import Codes
from fieldgate.readers.names import plain_name
from fieldgate.readers.sensors.words import says_bad
from fieldgate.readers.tables.table import Table
from fieldgate.readers.text.cells import number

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
    owners = {}
    for column, match in found.items():
        if match["sensor"]:
            owners[column] = by_name.get(match["sensor"] + (match["station"] or ""), -1)
        elif sole is None and bare[match["kind"]] > 1:
            owners[column] = column - 1
        else:
            owners[column] = -1 if sole is None else sole
    kinds = {column: match["kind"] for column, match in found.items() if owners[column] in sensors}
    ranked = sorted(
        kinds, key=lambda column: (kinds[column] == "status", "opc" not in kinds[column])
    )
    return {column: owners[column] for column in ranked}


def table_flags(table: Table, sensors: Collection[int]) -> dict[int, int]:
    """The same in a table, where CF's attributes may name the flags too."""
    numeric = [*islice((c for c in sensors if len(sensors) == 1 or table.holds_numbers(c)), 2)]
    found = flag_columns(table.names, sensors, numeric[0] if len(numeric) == 1 else None)
    for column in sensors:
        for name in str(table.source.attributes(column).get("ancillary_variables", "")).split():
            station = table.names[column].rpartition("/")[2]
            for other in table.locate([*filter(table.find, (name, f"{name}/{station}"))][:1]):
                if other not in sensors and "flag_meanings" in table.source.attributes(other):
                    found[other] = column
    return found


def is_bad(flag: str, codes: Codes) -> bool:
    code = code_of(flag)
    return says_bad(flag) if code is None else any(code & mask == bits for mask, bits in codes)


def code_of(flag: str) -> int | None:
    if re.fullmatch(r"0[xX][\da-fA-F]{1,16}", flag):
        return int(flag, 16)
    grouped = re.fullmatch(r"-?\d{1,3}(\W\d{3}){2,}", flag)  # as a spreadsheet may show OPC UA's
    value = number(re.sub(r"(?<=\d)\W", "", flag) if grouped else flag)
    return int(value) if value is not None and value.is_integer() else None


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
    meanings = _words(attributes["flag_meanings"])
    masks = _words(attributes.get("flag_masks", [-1] * len(meanings)))
    values = _words(attributes.get("flag_values", masks))
    each = zip(meanings, map(code_of, masks), map(code_of, values), strict=False)
    return [
        (mask, bits) for word, mask, bits in each if says_bad(word) and mask and bits is not None
    ]


def _words(attribute: Any) -> list[str]:
    """Some files have their numbers as text too."""
    return " ".join(np.ravel(attribute).astype(str)).replace(",", " ").split()
