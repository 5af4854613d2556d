"""Columns of quality flags, as historians export them beside each sensor."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np

from fieldgate.readers.names import listing, plain_name
from fieldgate.readers.numbers import Array
from fieldgate.readers.tables.block import Block, Remarks, distinct
from fieldgate.readers.tables.table import Table
from fieldgate.readers.text.cells import FAILURE, SWITCHES, is_text, number

FLAG = re.compile(
    r"(?P<sensor>.*?)[\W_]*(?P<kind>status|(opc_?)?quality|qc|flag)(_?(flag|code))?(\.\d+)?"
)
VALUE = re.compile(r"[\W_]+value$")
# OPC's codes, which most historians keep: 192 is good, 64 to 127 uncertain, and less is bad.
OPC_GOOD, OPC_UNCERTAIN = "192", 64


class Flags:
    """A flag column is named after its sensor, or else it follows it. `named` ones are no flags."""

    def __init__(self, table: Table, sensors: Collection[int], named: Collection[int]) -> None:
        self._table = table
        titles = {c: FLAG.fullmatch(plain_name(name)) for c, name in enumerate(table.names)}
        found = {c: m for c, m in titles.items() if m and c not in named and self._is_flag(c, m)}
        others = {c for c in sensors if c not in found}
        numeric = list(filter(table.holds_numbers, others)) if found else []
        by_name = {VALUE.sub("", plain_name(table.names[c])): c for c in others}
        bare = Counter(match["kind"] for match in found.values() if not match["sensor"])
        self.columns: dict[int, int] = {}  # by the position of the sensor
        for column, match in found.items():
            if match["sensor"] in by_name:
                self.columns.setdefault(by_name[match["sensor"]], column)
            # One "Quality" among many sensors may be the product's.
            elif not match["sensor"] and (bare[match["kind"]] > 1 or len(numeric) == 1):
                self.columns |= {column - 1: column} if column - 1 in others else {}
        self._opc = any(OPC_GOOD in table.sample(column) for column in self.columns.values())
        self._unknown: set[int] = set()

    def apply(self, values: Array, block: Block, sensor: int, remarks: Remarks) -> Array:
        """The sensor's readings, with gaps for those that are flagged bad."""
        if (column := self.columns.get(sensor)) is None:
            return values
        codes, each = distinct(block.column(column))
        bad = np.array([self._is_bad(code, column, remarks) for code in codes])[each]
        if count := int(bad.sum()):
            place = f"{listing([self._table.names[sensor]])} at {block.place(int(bad.argmax()))}"
            remarks.add("readings that are flagged bad count as gaps", place, count)
        return np.where(bad, np.nan, values)

    def _is_flag(self, column: int, title: re.Match[str]) -> bool:
        """A status of numbers, or of on and off, is a sensor of its own, such as a pump's."""
        if title["kind"] != "status" or OPC_GOOD in (cells := self._table.sample(column)):
            return True
        return all(is_text(c) and c.casefold() not in SWITCHES for c in filter(None, cells))

    def _is_bad(self, flag: str, column: int, remarks: Remarks) -> bool:
        if not flag or _says_bad(flag):
            return bool(flag)
        code = number(flag)
        if code is not None and self._opc:
            return code < OPC_UNCERTAIN
        if (code is not None or len(flag) == 1) and column not in self._unknown:
            self._unknown.add(column)
            name = listing([self._table.names[column]])
            remarks.add("flags whose codes are not known were not applied", name)
        return False


def _says_bad(flag: str) -> bool:
    return flag.casefold().startswith("bad") or bool(FAILURE.match(flag))
