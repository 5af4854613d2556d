"""What the service tells Prometheus. With several workers, each scrape sums all of them."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, multiprocess
from prometheus_client.registry import Collector

from fieldgate.decision import Decision
from fieldgate.gate.verdict import Verdict

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # the library reads it when it is imported
UNNAMED_SOURCE = "unnamed"
OTHER_SOURCES = "other"
LARGEST_RATIO = 10.0  # one wild score would swamp the histogram's sum for good

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]

DECISIONS = Counter(
    "fieldgate_decisions_total",
    "Fields classified and point readings checked.",
    ["model", "decision", "source"],
)
PHYSICS_SCORE = Histogram(
    "fieldgate_physics_score_ratio",
    "Physics score as a multiple of its threshold, counted as 10 where larger or not finite.",
    ["model", "source"],
    buckets=[0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1, 1.5, 2, 5],
)
ENTROPY = Histogram(
    "fieldgate_entropy_nats",
    "Predictive entropy of the fields that reached stage 2.",
    ["model", "source"],
    buckets=[0.001, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 2],
)
POINTS = Counter("fieldgate_points_total", "Points that an E-PINN predicted.", ["model"])
EXTRAPOLATIONS = Counter(
    "fieldgate_extrapolations_total", "Predicted points that lay outside the data.", ["model"]
)
LATENCY = Histogram(
    "fieldgate_request_duration_seconds",
    "From the first byte of an inference request to its answer, for those answered with 200.",
    ["model", "route"],
    buckets=[0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10],
)
HTTP_ERRORS = Counter(
    "fieldgate_http_errors_total", "Answers with a 4xx or 5xx status, refusals too.", ["status"]
)
REFUSALS = Counter(
    "fieldgate_refusals_total", "Requests turned away with 429 for lack of room.", ["reason"]
)
ABANDONED = Counter("fieldgate_abandoned_requests_total", "Requests dropped as their client left.")
BATCH_SIZE = Histogram(
    "fieldgate_batch_size",
    "Fields or points in one run of a model.",
    ["model"],
    buckets=[1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 4096],
)
QUEUE_DEPTH = Gauge(
    "fieldgate_queue_depth",
    "Requests accepted for inference and not yet answered.",
    multiprocess_mode="livesum",
)
QUEUE_SECONDS = Gauge(
    "fieldgate_queue_seconds",
    "Estimated work in the fullest worker's queue.",
    multiprocess_mode="livemax",
)
RELOADS = Counter("fieldgate_reloads_total", "Bundles that went live after start-up.")
RELOAD_FAILURES = Counter("fieldgate_reload_failures_total", "Bundles that could not go live.")
BROKEN_BUNDLES = Gauge(
    "fieldgate_broken_bundles",
    "Folders whose present content could not go live.",
    multiprocess_mode="livemax",
)
AUDIT_FAILURES = Counter(
    "fieldgate_audit_failures_total", "Verdicts that were answered but could not be recorded."
)

# A series that is born at 1 shows no increase.
for _status in (400, 401, 404, 408, 413, 429, 500, 503):
    HTTP_ERRORS.labels(_status)
for _reason in ("queue", "memory"):
    REFUSALS.labels(_reason)


class SourceSeries:
    """The series of one model and source, looked up once and not for every verdict."""

    def __init__(self, model: str, source: str) -> None:
        self.decisions = {each: DECISIONS.labels(model, each.value, source) for each in Decision}
        self._labels = (model, source)

    @cached_property
    def _histograms(self) -> tuple[Histogram, Histogram]:
        return PHYSICS_SCORE.labels(*self._labels), ENTROPY.labels(*self._labels)

    def count(self, answers: Sequence[Any]) -> None:
        for answer in answers:
            self.decisions[answer.decision].inc()

    def count_fields(self, verdicts: Sequence[Verdict]) -> None:
        self.count(verdicts)
        scores, entropies = self._histograms
        for verdict in verdicts:
            scores.observe(score_ratio(verdict.physics.score, verdict.physics.threshold))
            if verdict.uncertainty:
                entropies.observe(verdict.uncertainty.entropy)


class Sources:
    """The first so many sources get a label of their own, and the rest share one."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._named: set[str] = set()
        self._series: dict[tuple[str, str], SourceSeries] = {}

    def series(self, model: str, source: str | None) -> SourceSeries:
        if not source:
            source = UNNAMED_SOURCE
        elif source not in self._named:
            if len(self._named) < self._most:
                self._named.add(source)
            else:
                source = OTHER_SOURCES
        series = self._series.get((model, source))
        if series is None:
            label = "".join(each if each.isprintable() else "\ufffd" for each in source)
            series = self._series[model, source] = SourceSeries(model, label)
        return series


def registry(models: Collector) -> CollectorRegistry:
    if SHARED_FOLDER not in os.environ:
        prometheus_client.REGISTRY.register(models)
        return prometheus_client.REGISTRY
    _forget_dead_workers(Path(os.environ[SHARED_FOLDER]))
    summed = CollectorRegistry()
    multiprocess.MultiProcessCollector(summed)  # type: ignore[no-untyped-call]
    summed.register(models)
    return summed


def score_ratio(score: float | None, threshold: float) -> float:
    if score is None or score >= LARGEST_RATIO * threshold:
        return LARGEST_RATIO
    return score / threshold


def _forget_dead_workers(folder: Path) -> None:
    """A worker starts when another has died, and that one's queue no longer exists."""
    for pid in {int(path.stem.rpartition("_")[2]) for path in folder.glob("gauge_live*.db")}:
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]
