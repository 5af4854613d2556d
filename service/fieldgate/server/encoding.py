"""JSON written a part at a time, so that a long answer never holds up the event loop."""

from collections.abc import Iterable
from typing import Any

import orjson


def json_items(items: Any) -> bytes:
    """A list or an array as JSON, without its brackets."""
    return orjson.dumps(items, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]


def with_commas(parts: Iterable[bytes]) -> list[bytes]:
    return [piece for part in parts for piece in (b",", part)][1:]
