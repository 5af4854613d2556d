"""What people are told of the stored sources."""

import time
from enum import StrEnum
from typing import Any

from fieldgate.engine.streams.state import Summary, due, is_stopped, read_summary
from fieldgate.observe import logs


class Health(StrEnum):
    """Of a source: the first that applies."""

    FAULTY = "faulty"
    SILENT = "silent"
    STOPPED = "stopped"  # its last frame was not accepted
    MUTED = "muted"
    SOUND = "sound"


def listing(
    summaries: dict[str, bytes], contains: str, after: str, limit: int, troubled_first: bool
) -> dict[str, Any]:
    """The summaries are by source."""
    now = time.time()
    part = contains.casefold()
    sources = sorted(source for source in summaries if part in source.casefold())
    by_health: dict[Health, list[str]] = {each: [] for each in Health}
    for source in sources:
        by_health[_health(read_summary(summaries[source]), now)].append(source)
    if troubled_first:
        sources = [source for alike in by_health.values() for source in alike]
    wanted = [source for source in sources if source > after]
    shown = wanted[:limit]
    return {
        "streams": [description(source, read_summary(summaries[source])) for source in shown],
        "count": len(sources),
        "states": {health: len(alike) for health, alike in by_health.items()},
        "next": shown[-1] if len(wanted) > limit and not troubled_first else None,
    }


def description(source: str, summary: Summary) -> dict[str, Any]:
    now = time.time()
    return {
        "source": source,
        "state": _health(summary, now),
        **dict(zip(("time", "history", "decision", "version"), summary["last"], strict=True)),
        "frames": summary["frames"],
        "seen": logs.timestamp(summary["seen"]) if "seen" in summary else None,
        "silent": now > (due(summary) or now),
        "faults": [
            {key: fault[key] for key in ("sensor", "fault", "since")} for fault in summary["faults"]
        ],
        "muted": summary["muted"],
    }


def _health(summary: Summary, now: float) -> Health:
    if summary["faults"]:
        return Health.FAULTY
    if now > (due(summary) or now):
        return Health.SILENT
    if is_stopped(summary):
        return Health.STOPPED
    return Health.MUTED if summary["muted"] else Health.SOUND
