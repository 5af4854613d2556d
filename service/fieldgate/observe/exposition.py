"""One scrape, in Prometheus's text format."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fieldgate.manifest import Manifest
from fieldgate.observe.instruments import Snapshot, families
from fieldgate.observe.model_metrics import model_families
from fieldgate.observe.verdict_metrics import printable

StreamStatus = tuple[int, list[dict[str, Any]]] | None  # the sources, and their lasting faults
FAULT_LABELS = ["model", "source", "sensor", "fault"]


class Scrape(Collector):
    def __init__(self, *found: Metric) -> None:
        self._found = found

    def collect(self) -> Iterator[Metric]:
        yield from self._found
        yield from REGISTRY.collect()  # of the process that answers


def exposition(numbers: Snapshot, manifests: list[Manifest], streams: StreamStatus) -> bytes:
    scrape = Scrape(*families(numbers), *model_families(manifests), *_stream_families(streams))
    return generate_latest(scrape)


def _stream_families(status: StreamStatus) -> Iterator[Metric]:
    """These come from the store, so every replica that shares one gives the same."""
    meaning = "Whether the store of the streams' state answers."
    yield GaugeMetricFamily("fieldgate_state_store_up", meaning, status is not None)
    if status is None:
        return
    count, faults = status
    yield GaugeMetricFamily("fieldgate_streams", "Sources that have a history.", count)
    meaning = "1 for each sensor of a stream that has a lasting fault."
    faulty = GaugeMetricFamily("fieldgate_faulty_sensor", meaning, labels=FAULT_LABELS)
    for labels in {tuple(printable(fault[name]) for name in FAULT_LABELS) for fault in faults}:
        faulty.add_metric(labels, 1)
    yield faulty
