"""Rejections that belong together: those of one source, close in time, and of one cause."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from fieldgate.decision import Decision

QUIET_SECONDS = 300  # without a rejection, after which an episode has ended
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
    fault: str | None  # of the worst
    since: str | float | None
    time: str | float | None  # of the frame, in a stream
    ratio: float | None  # of the physics score to its threshold


Episode = list[Rejection]


def episodes(rejections: Iterable[Rejection]) -> Iterator[Episode]:
    """Those of one model and source, which must be in order."""
    runs: dict[str, Episode] = {}
    for rejection in rejections:
        if rejection.decision == Decision.ACCEPTED:  # kept to show how a stream recovered
            continue
        run = runs.setdefault(rejection.decision, [])
        if run and not _continues(run[-1], rejection):
            yield from _by_cause(run)
            run = runs[rejection.decision] = []
        run.append(rejection)
    for run in runs.values():
        yield from _by_cause(run)


def _continues(last: Rejection, rejection: Rejection) -> bool:
    """A lasting fault is one episode, however seldom its source sends a frame."""
    same_fault = last.since is not None and last.since == rejection.since
    return same_fault or rejection.judged - last.judged <= QUIET_SECONDS


def _by_cause(run: Episode) -> Iterator[Episode]:
    """A sensor that keeps being named must not be lost among a busy source's false alarms."""
    counts = Counter(rejection.sensors[:1] for rejection in run)
    least = max(OWN_COUNT, OWN_SHARE * len(run))
    causes: dict[tuple[str, ...], Episode] = {}
    for rejection in run:
        worst = rejection.sensors[:1]
        causes.setdefault(worst if counts[worst] >= least else (), []).append(rejection)
    return iter(causes.values())


def summary(episode: Episode) -> dict[str, Any]:
    """Its `id` is that of the latest rejection among those with the commonest cause."""
    worst = Counter(rejection.sensors[:1] for rejection in reversed(episode))
    ((cause, _),) = worst.most_common(1)
    typical = next(each for each in reversed(episode) if each.sensors[:1] == cause)
    named = list(dict.fromkeys([*typical.sensors, *(name for each in worst for name in each)]))
    more = [f"{len(named) - SENSORS_NAMED} more"] if len(named) > SENSORS_NAMED else []
    return {
        "id": typical.id,
        "first": episode[0].id,
        "model": typical.model,
        "source": typical.source,
        "decision": typical.decision,
        "detail": typical.detail,
        "sensors": named[:SENSORS_NAMED] + more,
        "fault": typical.fault if len(worst) == 1 else None,
        "count": len(episode),
        "start": episode[0].judged,
        "end": episode[-1].judged,
    }
