"""One scrape, in Prometheus's text format."""

from collections.abc import Iterator
from typing import NamedTuple

from prometheus_client import REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fieldgate.manifest import Manifest
from fieldgate.observe.instruments import Labels, Snapshot, families
from fieldgate.observe.model_metrics import model_families
from fieldgate.observe.verdict_metrics import printable


class StreamStatus(NamedTuple):
    sources: int
    faults: dict[Labels, float]  # by model, source, sensor and fault
    muted: dict[Labels, float]  # by model, source and sensor
    silences: dict[Labels, float]  # seconds, by model and source


class Scrape(Collector):
    def __init__(self, *found: Metric) -> None:
        self._found = found

    def collect(self) -> Iterator[Metric]:
        yield from self._found
        yield from REGISTRY.collect()  # of the process that answers


def exposition(numbers: Snapshot, manifests: list[Manifest], streams: StreamStatus | None) -> bytes:
    scrape = Scrape(*families(numbers), *model_families(manifests), *_stream_families(streams))
    return generate_latest(scrape)


def _stream_families(status: StreamStatus | None) -> Iterator[Metric]:
    """These come from the store, so every replica that shares one gives the same."""
    meaning = "Whether the store of the streams' state takes writes."
    yield GaugeMetricFamily("fieldgate_state_store_up", meaning, status is not None)
    if status is None:
        return
    yield GaugeMetricFamily("fieldgate_streams", "Sources that have a history.", status.sources)
    meaning = "1 for each sensor of a stream that has a lasting fault."
    yield _gauge("faulty_sensor", meaning, ["model", "source", "sensor", "fault"], status.faults)
    meaning = "1 for each sensor of a stream that an operator has muted."
    yield _gauge("muted_sensor", meaning, ["model", "source", "sensor"], status.muted)
    meaning = "The time since its last frame, for each stream that has gone silent."
    yield _gauge("silent_source_seconds", meaning, ["model", "source"], status.silences)


def _gauge(name: str, meaning: str, labels: list[str], values: dict[Labels, float]) -> Metric:
    family = GaugeMetricFamily(f"fieldgate_{name}", meaning, labels=labels)
    shown = {tuple(map(printable, key)): value for key, value in values.items()}
    for key, value in shown.items():
        family.add_metric(key, value)
    return family
