"""A stream's episodes as a table for people."""

from collections import Counter, defaultdict
from typing import Any

from fieldgate.cli.terminal import printable, tally
from fieldgate.decision import Decision
from fieldgate.gate.episodes import WHOLE, Episode, Episodes
from fieldgate.gate.verdict import Verdict
from fieldgate.gate.wording import fault_of
from fieldgate.timing import in_words

WIDEST_NAME = 30


class EpisodeTable:
    """Each episode is printed when it is over, so that a long file shows results as it goes."""

    def __init__(self, manifest: Any, lists_slight: bool) -> None:
        self._episodes: defaultdict[str | None, Episodes] = defaultdict(Episodes)
        self._counts: Counter[Decision] = Counter()
        self._manifest = manifest
        self._lists_slight = lists_slight
        self._slight = 0
        self._printed = 0
        self._repaired = 0
        names = [WHOLE, *(manifest.sensors.names if manifest.sensors else ["row 100, col 100"])]
        time = 19 if manifest.time.dated else 10
        name = min(WIDEST_NAME, max(map(len, names)))
        self._row = f"%-{time}s  %-{time}s  %6s  %-{name}s  %-12s  %s".__mod__

    def add(self, judged: list[tuple[str | None, Verdict]]) -> None:
        self._counts.update(verdict.decision for _, verdict in judged)
        for source, verdict in judged:
            self._repaired += verdict.repaired is not None
            for episode in self._episodes[source].add(verdict):
                self._print(source, episode)

    def close(self) -> None:
        for source, episodes in self._episodes.items():
            for episode in episodes.close():
                self._print(source, episode)
        count = self._printed
        repaired = f" {self._repaired} could be repaired; --json gives their readings." * bool(
            self._repaired
        )
        print(
            f"{chr(10) * bool(count)}{count or 'No'} episode{'s' * (count != 1)} in "
            f"{self._counts.total()} frames: {tally(self._counts)}.{repaired}"
        )
        if self._slight:
            print(f"Brief, slight alarms that only --all lists: {self._slight}.")

    def _print(self, source: str | None, episode: Episode) -> None:
        if episode.is_slight and not self._lists_slight:
            self._slight += 1
            return
        if not self._printed:
            print(self._row(("from", "to", "frames", "sensor", "fault", "detail")))
        self._printed += 1
        start, end = (in_words(time or 0) for time in (episode.start, episode.end))
        detail = f"[{source}] " * (source is not None) + (
            episode.detail or (fault_of(episode.suspect, self._manifest) if episode.suspect else "")
        )
        print(
            printable(
                self._row((start, end, episode.frames, episode.sensor, episode.fault, detail))
            ).rstrip()
        )
