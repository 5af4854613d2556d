"""Which of a gate's sensors a column, a key of a message or a tag stands for."""

import re
from collections import Counter
from collections.abc import Sequence

from fieldgate.errors import InputError
from fieldgate.readers.names import listing, plain_name

# The usual titles in a table, or keys in a message, that has one reading in each row.
TAG = re.compile(
    r"(tag|sensor|entity|point|channel|signal|variable|parameter|metric|series|item|node)"
    r"_?(name|id|index|no|number|path)?|name|topic|field|key|id"
)
VALUE = re.compile(r"value|val|v|reading|state")


class SensorNames:
    def __init__(self, names: Sequence[str], columns: Sequence[str] = ()) -> None:
        """Names that stand for `columns` are symbols, and so match only as they are spelt."""
        self.names = names
        self._exact = {name: index for each in (names, columns) for index, name in enumerate(each)}
        spellings = list(map(plain_name, columns or names))
        counts = Counter(spellings)
        self._plain = {plain: index for index, plain in enumerate(spellings) if counts[plain] == 1}

    def find(self, title: str, nested: bool) -> tuple[int, int] | None:
        """How loosely it matches, and the sensor. If `nested`, "site/q1/value" may mean q1."""
        if title in self._exact:
            return 0, self._exact[title]
        plain = plain_name(title)
        parts = plain.removesuffix("/value").split("/") if nested else []
        spellings = [plain, *("/".join(parts[start:]) for start in range(len(parts)))]
        ranked = enumerate(spellings, 1)
        return next(((rank, self._plain[s]) for rank, s in ranked if s in self._plain), None)

    def among(self, titles: Sequence[str], nested: bool) -> dict[int, int]:
        """The sensor at each position that has one."""
        found = ((self.find(title, nested), place) for place, title in enumerate(titles))
        best: dict[int, tuple[int, int]] = {}
        for (rank, sensor), place in sorted((match, place) for match, place in found if match):
            least, rival = best.setdefault(sensor, (rank, place))
            if rank == least and place != rival:
                both = listing([titles[rival], titles[place]])
                raise InputError(f"{self.names[sensor]!r} could be {both}; rename one")
        return {place: sensor for sensor, (_, place) in best.items()}


def titled(titles: Sequence[str], usual: re.Pattern[str]) -> list[int]:
    return [place for place, title in enumerate(titles) if usual.fullmatch(plain_name(title))]
