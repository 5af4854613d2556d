"""What became of each source's latest frames and requests, and whether it is surely failing."""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from fieldgate.decision import Decision
from fieldgate.epinn.manifest import EpinnManifest
from fieldgate.gate.manifest import GateManifest
from fieldgate.manifest import Manifest
from fieldgate.observe import metrics
from fieldgate.observe.instruments import Snapshot

SAMPLE_SECONDS = 5
WINDOW_SECONDS = 30
LEAST_OUTCOMES = 20  # a slow source's window is as long as these took
CHART_SECONDS = 300
NO_DOUBT = math.log(10_000)  # as the logarithm of a likelihood ratio
MARGIN = 0.02
PREDICTED = "predicted"
REFUSED = "refused"  # for a fault of the request
TURNED_AWAY = "turned away"  # for the server's own load or fault, which says nothing of a source

Key = tuple[str, str]  # a model and a source
Counts = Counter[str]  # by outcome
Step = tuple[float, Counts]  # what was added in the sample that began at this time


class Rates:
    """Samples the counters of all the workers, so that a page has the recent past as it opens."""

    def __init__(self, measure: Callable[[], Snapshot]) -> None:
        self._measure = measure
        self._time = time.monotonic()
        self._totals: dict[tuple[str, str, str], int] = {}
        self._sources: dict[Key, list[Step]] = {}
        self._models: list[tuple[float, dict[str, Counts]]] = []
        self._turn = threading.RLock()

    def watch(self, stop: threading.Event) -> None:
        def look() -> None:
            while not stop.wait(SAMPLE_SECONDS):
                self.sample()

        threading.Thread(target=look, name="rates", daemon=True).start()

    def sample(self) -> None:
        with self._turn:
            now = time.monotonic()
            by_source: dict[Key, Counts] = defaultdict(Counter)
            by_model: dict[str, Counts] = defaultdict(Counter)
            for model, source, label, total in _series(self._measure()):
                added = total - self._totals.get((model, source, label), 0)
                if added > 0:
                    self._totals[model, source, label] = total
                    by_source[model, source][_outcome(label)] += added
                    by_model[model][_outcome(label)] += added
            for key, counts in by_source.items():
                steps = [*self._sources.get(key, ()), (self._time, counts)]
                self._sources[key] = _window(steps, now)
            oldest = now - CHART_SECONDS - WINDOW_SECONDS
            self._models = [each for each in self._models if each[0] > oldest] + [(now, by_model)]
            self._time = now

    def read(self) -> dict[str, Any]:
        """Each source's present counts, and what each sample added for each model."""
        with self._turn:
            self.sample()
            now = self._time
            windows = dict(self._sources)
            chart = [{"age": now - end, "added": added} for end, added in self._models]
        sources = []
        for (model, source), steps in windows.items():
            present = _since_last_change(steps)
            times = {"seconds": now - present[0][0], "idle": now - present[-1][0]}
            sources.append({"model": model, "source": source, "counts": _sum(present), **times})
        return {"sources": sources, "chart": chart}


def ranked(sources: list[dict[str, Any]], manifests: list[Manifest]) -> list[dict[str, Any]]:
    """The sources of these models, worst first. One that is surely `failing` says in what way."""
    expected = {manifest.name: _expected(manifest) for manifest in manifests}
    judged = []
    for source in sources:
        if source["model"] in expected:
            weights = _evidence(source["counts"], expected[source["model"]])
            worst = max(weights, key=weights.__getitem__)
            failing = worst if weights[worst] > NO_DOUBT else None
            judged.append(source | {"failing": failing, "evidence": weights[worst]})
    return sorted(judged, key=lambda each: (-each["evidence"], each["model"], each["source"]))


def _expected(manifest: Manifest) -> dict[str, float]:
    """The share of each failure that a sound source has."""
    if isinstance(manifest, GateManifest):
        stopped = manifest.calibration.false_alarm
        unsure = stopped + (1 - stopped) * manifest.calibration.uncertainty_rate
    else:
        assert isinstance(manifest, EpinnManifest)
        stopped = unsure = manifest.false_alarm
    return {Decision.PHYSICS_VIOLATION: stopped, Decision.MODEL_UNCERTAINTY: unsure, REFUSED: 0}


def _evidence(counts: Counts, expected: dict[str, float]) -> dict[str, float]:
    """For each failure, that it has more than twice the odds of a sound source, and a margin."""
    decided = sum(counts[decision] for decision in Decision)
    weights = {}
    for failure, share in expected.items():
        doubled = 2 * share / (1 + share)
        limit = doubled + MARGIN * (1 - doubled)
        count = counts[failure]
        total = counts.total() - counts[TURNED_AWAY] if failure == REFUSED else decided
        weights[failure] = 0.0
        if count > limit * total:
            at_limit = count * math.log(limit) + (total - count) * math.log1p(-limit)
            weights[failure] = _likelihood([count, total - count]) - at_limit
    return weights


def _since_last_change(steps: list[Step]) -> list[Step]:
    """A source that has just failed, or was just mended, is not judged by what it did before."""
    whole = _sum(steps)
    outcomes = whole.keys() - {TURNED_AWAY}
    if len(outcomes) < 2:
        return steps
    before = dict.fromkeys(outcomes, 0)
    fits = []
    for _, counts in steps:
        after = [whole[outcome] - before[outcome] for outcome in outcomes]
        fits.append(_likelihood(list(before.values())) + _likelihood(after))
        before = {outcome: before[outcome] + counts[outcome] for outcome in outcomes}
    if max(fits) - fits[0] <= NO_DOUBT:
        return steps
    return _since_last_change(steps[fits.index(max(fits)) :])


def _likelihood(counts: list[int]) -> float:
    """Its logarithm, at the shares that these counts have."""
    total = sum(counts)
    return sum(count * math.log(count / total) for count in counts if count)


def _window(steps: list[Step], now: float) -> list[Step]:
    outcomes = 0
    for start in reversed(range(len(steps))):
        began, counts = steps[start]
        outcomes += counts.total()
        if outcomes >= LEAST_OUTCOMES and now - began >= WINDOW_SECONDS:
            return steps[start:]
    return steps


def _sum(steps: list[Step]) -> Counts:
    total = Counter[str]()
    for _, counts in steps:
        total.update(counts)
    return total


def _series(numbers: Snapshot) -> Iterator[tuple[str, str, str, int]]:
    for (model, decision, source), (count,) in numbers[metrics.DECISIONS.name].items():
        yield model, source, decision, int(count)
    for (model, source), (count,) in numbers[metrics.PREDICTIONS.name].items():
        yield model, source, PREDICTED, int(count)
    for (model, source, status), (count,) in numbers[metrics.SOURCE_ERRORS.name].items():
        yield model, source, status, int(count)


def _outcome(label: str) -> str:
    if not label.isdigit():
        return label
    return TURNED_AWAY if label == "429" or label.startswith("5") else REFUSED
