"""Rejections that belong together: those of one source, close in time, and of one cause."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from fieldgate.decision import Decision

QUIET_SECONDS = 300  # without a rejection, after which an episode has ended
QUIET_FRAMES = 10  # the same in a stream, however fast or slow its frames come
OWN_COUNT, OWN_SHARE = 3, 0.2  # of a run's rejections, for a sensor to get an episode of its own
SENSORS_NAMED = 3


class Rejection(NamedTuple):
    """What the list needs of an audit record."""

    id: str
    judged: float  # when, in seconds since 1970
    model: str
    source: str
    decision: str
    detail: str | None
    sensors: tuple[str, ...]  # the suspects, worst first
    faults: tuple[str | None, ...]  # of each of them
    history: int | None  # in a stream: how many frames came before it
    time: str | float | None  # of the frame, in a stream
    ratio: float | None  # of the physics score to its threshold


Episode = list[Rejection]


def episodes(rejections: Iterable[Rejection], sensor: str | None = None) -> Iterator[Episode]:
    """Those of one model and source, which must be in order; or one sensor's alone."""
    runs: dict[tuple[str, bool], Episode] = {}
    for rejection in rejections if sensor is None else _naming(rejections, sensor):
        if rejection.decision == Decision.ACCEPTED:  # kept to show how a stream recovered
            continue
        reason = rejection.decision, bool(rejection.sensors)
        run = runs.setdefault(reason, [])
        if run and not _continues(run[-1], rejection):
            yield from _by_cause(run)
            run = runs[reason] = []
        run.append(rejection)
    for run in runs.values():
        yield from _by_cause(run)


def _naming(rejections: Iterable[Rejection], sensor: str) -> Iterator[Rejection]:
    """As if it were their only suspect. A detail is about the worst one."""
    for each in rejections:
        if sensor in each.sensors:
            at = each.sensors.index(sensor)
            detail = None if at else each.detail
            yield each._replace(sensors=(sensor,), faults=each.faults[at : at + 1], detail=detail)


def _continues(last: Rejection, rejection: Rejection) -> bool:
    if last.history is not None and (frames := (rejection.history or 0) - last.history) > 0:
        return frames <= QUIET_FRAMES
    return rejection.judged - last.judged <= QUIET_SECONDS


def _by_cause(run: Episode) -> Iterator[Episode]:
    """A sensor that keeps being named must not be lost among a busy source's false alarms."""
    counts = Counter(rejection.sensors[:1] for rejection in run)
    least = max(OWN_COUNT, OWN_SHARE * len(run))
    causes: dict[tuple[str, ...], Episode] = {}
    for rejection in run:
        worst = rejection.sensors[:1]
        causes.setdefault(worst if counts[worst] >= least else (), []).append(rejection)
    return iter(causes.values())


def _cause(rejection: Rejection) -> tuple[tuple[str, ...], tuple[str | None, ...]]:
    return rejection.sensors[:1], rejection.faults[:1]


def summary(episode: Episode) -> dict[str, Any]:
    """Its `id` is that of the latest rejection among those with the commonest cause."""
    causes = Counter(_cause(each) for each in reversed(episode))
    ((cause, _),) = causes.most_common(1)
    typical = next(each for each in reversed(episode) if _cause(each) == cause)
    worst = dict.fromkeys(name for (sensors, _), _ in causes.most_common() for name in sensors)
    named = list(dict.fromkeys(typical.sensors) | worst)
    more = [f"{len(named) - SENSORS_NAMED} more"] if len(named) > SENSORS_NAMED else []
    return {
        "id": typical.id,
        "first": episode[0].id,
        "model": typical.model,
        "source": typical.source,
        "decision": typical.decision,
        "detail": typical.detail,
        "sensors": named[:SENSORS_NAMED] + more,
        "fault": typical.faults[0] if len(worst) == 1 and typical.faults else None,
        "count": len(episode),
        "start": episode[0].judged,
        "end": episode[-1].judged,
        "history": episode[-1].history or 0,
        "frame_times": None if typical.time is None else [episode[0].time, episode[-1].time],
    }
