"""The command that describes a model of either kind."""

from collections.abc import Iterator
from typing import Any

import orjson

from fieldgate.bundle import find_bundle, read_bundle
from fieldgate.cli.terminal import AsJson, ModelName, printable

ENTRIES_SHOWN = 12
CHECKSUM_SHOWN = 12


def info(model: ModelName, as_json: AsJson = False) -> None:
    """Describe a model: its inputs, equation, thresholds and held-out figures."""
    description = read_bundle(find_bundle(model)).manifest.model_dump(mode="json")
    if as_json:
        print(orjson.dumps(description).decode())
        return
    files = description.pop("files")
    description["files"] = {name: digest[:CHECKSUM_SHOWN] for name, digest in files.items()}
    for line in _outline(description):
        print(printable(line))


def _outline(entries: dict[str, Any], indent: str = "") -> Iterator[str]:
    width = max(map(len, entries), default=0)
    for key, value in entries.items():
        if isinstance(value, dict) and value:
            yield indent + key
            yield from _outline(value, indent + "  ")
        else:
            for line in _inline(value).split("\n") if key == "equation" else [_inline(value)]:
                yield f"{indent}{key:<{width}}  {line}"


def _inline(value: Any) -> str:
    if value is None or value in ([], {}):
        return "-"
    if isinstance(value, dict):
        return " ".join(f"{key}={_inline(entry)}" for key, entry in value.items())
    if isinstance(value, list):
        more = f", ... ({len(value)} in all)" if len(value) > ENTRIES_SHOWN else ""
        return ", ".join(map(_inline, value[:ENTRIES_SHOWN])) + more
    return f"{value:.6g}" if isinstance(value, float) else str(value)
