"""The operator's questions, answered from the audit: what was rejected, and what was it like?"""

import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fieldgate.decision import Decision
from fieldgate.engine.limits import NotFoundError
from fieldgate.engine.models import Models
from fieldgate.errors import BundleError
from fieldgate.gate.model import Gate
from fieldgate.gate.rule import Floats
from fieldgate.gate.verdict import Verdict
from fieldgate.loading import Model, load
from fieldgate.observe.audit_files import BUNDLE
from fieldgate.observe.metrics import OTHER
from fieldgate.observe.replay import Record, kept_frame, kept_history
from fieldgate.observe.verdict_metrics import printable
from fieldgate.server.page.episodes import Episode, Rejection, episodes, summary
from fieldgate.server.page.recent import Recent, in_brief
from fieldgate.server.page.uploads import packed

MOST_EPISODES = 100
MOST_SOURCES = 1000
MARKS_AROUND = 500  # rejections on the timeline, on each side of the one that is shown
FRAMES_AROUND = 100  # of named sensors, on each side
READINGS_AROUND = 2**14  # in those frames, so there are fewer of a gate with many sensors
GONE = "the audit no longer holds that rejection; choose one from the list"

Summaries = list[dict[str, Any]]


class Kept(NamedTuple):
    id: str
    record: Record
    segment: Path


class Rejections:
    """Each call reads files, and so belongs on a thread."""

    def __init__(self, folder: Path, models: Models) -> None:
        self._recent, self._models = Recent(folder), models
        self._listed: dict[tuple[str, str], tuple[list[Rejection], Summaries]] = {}
        self._turn = threading.Lock()
        self._load = lru_cache(maxsize=4)(lambda bundle: load(bundle, threads=1))

    def listing(self, model: str | None, source: str | None, sensor: str | None) -> dict[str, Any]:
        with self._turn:
            self._recent.refresh()
            kept = {k: each for k, each in self._recent.by_source.items() if model in (None, k[0])}
            sources = [name for _, name in kept]
            if source == OTHER and OTHER not in sources:
                source = None  # in the metrics, it stands for the sources that came too late
            self._listed = {k: v for k, v in self._listed.items() if k in self._recent.by_source}
            found = [
                brief
                for key, rejections in kept.items()
                if source in (None, key[1], printable(key[1]))
                for brief in self._summaries(key, rejections, sensor)
            ]
        found.sort(key=lambda brief: (brief["end"], brief["history"], brief["count"]), reverse=True)
        return {
            "episodes": found[:MOST_EPISODES],
            "more": len(found[MOST_EPISODES:]),
            "sources": sorted(set(sources[-MOST_SOURCES:])),
        }

    def _summaries(
        self, key: tuple[str, str], rejections: list[Rejection], sensor: str | None
    ) -> Summaries:
        """The page asks every two seconds, and most sources have nothing new by then."""
        if sensor is not None:
            return list(map(summary, episodes(rejections, sensor)))
        if key not in self._listed or self._listed[key][0] is not rejections:
            self._listed[key] = rejections, list(map(summary, episodes(rejections)))
        return self._listed[key][1]

    def one(self, id: str, sensor: str | None = None) -> bytes:
        """A rejection as it was recorded, with its episode and the frames around it."""
        with self._turn:
            self._recent.refresh()
            try:
                return self._one(self._kept(id), sensor)
            except (OSError, BundleError) as error:
                raise NotFoundError(GONE) from error

    def _one(self, shown: Kept, sensor: str | None) -> bytes:
        brief, model = in_brief(shown.id, shown.record), self._model_then(shown)
        of_source = self._recent.by_source.get((brief.model, brief.source), [])
        listed = episodes(of_source, sensor)
        episode = next((run for run in listed if any(each.id == shown.id for each in run)), [brief])
        at = [each.id for each in episode].index(shown.id)
        marks = episode[max(at - MARKS_AROUND, 0) : at + MARKS_AROUND + 1]
        around, frames = [{"id": shown.id, "verdict": shown.record}], list[Floats]()
        if "kept" in shown.record:  # and so it is a frame, and no point that an E-PINN checked
            neighbours = [shown]
            if model.manifest.sensors and brief in of_source:
                at_source = of_source.index(brief)
                reach = min(FRAMES_AROUND, READINGS_AROUND // len(model.manifest.sensors.names))
                nearest = of_source[max(at_source - reach, 0) : at_source + reach + 1]
                neighbours = self._around(shown, episode, nearest)
            found = list(_explained(model, neighbours))
            alone = next(each["alone"] for each, _ in found if each["id"] == shown.id)
            # Bands that lack their history are drawn only where the page says so.
            found = [(each, frame) for each, frame in found if alone or not each["alone"]]
            around, frames = map(list, zip(*found, strict=True))
        description = {
            "id": shown.id,
            "model": model.manifest.model_dump(mode="json"),
            "source": brief.source,
            "judged": brief.judged,
            "first": episode[0].id,
            "position": at,
            "count": len(episode),
            "episode": [
                {key: getattr(each, key) for key in ("id", "judged", "time", "decision", "ratio")}
                for each in marks
            ],
            "around": around,
        }
        return packed(description, np.array(frames))

    def _kept(self, id: str) -> Kept:
        if (found := self._recent.record(id)) is None:
            raise NotFoundError(GONE)
        return Kept(id, *found)

    def _model_then(self, kept: Kept) -> Model:
        served = self._models.served.get(kept.record["model"]["name"])
        if served and served.manifest.version == kept.record["model"]["version"]:
            return served
        return self._load(kept.segment.with_name(BUNDLE))

    def _around(self, shown: Kept, episode: Episode, candidates: list[Rejection]) -> list[Kept]:
        """The nearest frames of the same version: in the episode, or joined to it without a gap."""
        nearest = []
        for each in candidates:
            with suppress(NotFoundError):
                if (kept := self._kept(each.id)).record["model"] == shown.record[
                    "model"
                ] and "kept" in kept.record:
                    nearest.append(kept)
        own = {each.id for each in episode}
        places = [place for place, kept in enumerate(nearest) if kept.id in own]
        first, last = places[0], places[-1]
        while first > 0 and _follows(*nearest[first - 1 : first + 1]):
            first -= 1
        while last + 1 < len(nearest) and _follows(*nearest[last : last + 2]):
            last += 1
        return nearest[first : last + 1]


def _follows(earlier: Kept, later: Kept) -> bool:
    before, after = earlier.record.get("history"), later.record.get("history")
    return before is not None and after == before + 1


def _explained(model: Model, frames: list[Kept]) -> Iterator[tuple[dict[str, Any], Floats]]:
    """Each recorded verdict as it stands, with the expected readings that the audit leaves out."""
    history = None
    for index, kept in enumerate(frames):
        record, frame = kept.record, kept_frame(kept.segment, kept.record)
        follows = index > 0 and _follows(frames[index - 1], kept)
        stored = kept_history(kept.segment, record)
        history = stored if stored is not None else history if follows else None
        time = record.get("frame_time")
        again: Verdict
        if isinstance(model, Gate) and (time is None or history is None):
            (again,) = model.verdicts(frame[None], explain=True, repair=True)
        else:
            seconds = record["kept"].get("seconds", model.seconds(time or 0))
            after, again = model.step(history, seconds, frame, explain=True, repair=True)
            history = None if history is None else after
        verdict = record | {
            "time": time,
            "reconstruction": again.reconstruction,
            "band": again.band,
            "coefficients": again.coefficients,
            "coefficient_errors": again.coefficient_errors,
        }
        verdict["suspects"] = record.get("suspects", again.suspects)
        # A repair is of the suspects that are shown, or it is not shown.
        if in_brief(kept.id, record).sensors == tuple(each.sensor for each in again.suspects):
            verdict["repaired"] = (
                again.repaired if again.decision is not Decision.ACCEPTED else None
            )
        alone = time is not None and history is None
        yield {"id": kept.id, "verdict": verdict, "follows": follows, "alone": alone}, frame
