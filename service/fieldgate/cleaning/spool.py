"""Records that wait in a temporary file, so that memory does not grow with the recording."""

from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from fieldgate.readers.numbers import Array
from fieldgate.readers.recordings import by_source

MOST_FRAMES = 2048
MOST_BYTES = 2**24


class Track:
    """Runs of a file's records, which are read and written in slices as if they were one array."""

    def __init__(self, file: IO[bytes], record: np.dtype[Any]) -> None:
        self._file = file
        self._record = record
        self._runs: list[range] = []
        self.block = min(MOST_FRAMES, 1 + MOST_BYTES // record.itemsize)  # to read at once

    def __len__(self) -> int:
        return sum(map(len, self._runs))

    def append(self, records: Array) -> None:
        start = self._file.seek(0, 2) // self._record.itemsize
        self._file.write(records.view(np.uint8).data)
        follows = self._runs and self._runs[-1].stop == start
        self._runs.append(range(self._runs.pop().start if follows else start, start + len(records)))

    def read(self, start: int, stop: int) -> Array:
        records = np.empty(min(stop, len(self)) - start, self._record)
        for part in self._placed(start, records):
            self._file.readinto(part)  # type: ignore[attr-defined]
        return records

    def write(self, start: int, records: Array) -> None:
        for part in self._placed(start, records):
            self._file.write(part)

    def _placed(self, start: int, records: Array) -> Iterator[memoryview]:
        """Each run's share of the records, with the file at its place."""
        for run in self._runs:
            shared = run[start : start + len(records)]
            start = max(0, start - len(run))
            if shared:
                self._file.seek(shared.start * self._record.itemsize)
                yield records[: len(shared)].view(np.uint8).data
                records = records[len(shared) :]


class Spool:
    """A track for each source. The records come back in the order in which they were added."""

    def __init__(self, file: IO[bytes], fields: list[Any]) -> None:
        self._file = file
        self.record = np.dtype([("place", "i4"), *fields])
        self.tracks: dict[str | None, Track] = defaultdict(lambda: Track(file, self.record))
        self._chunks: list[dict[str | None, int]] = []

    def add(self, records: Array, sources: Array | None) -> None:
        records["place"] = np.arange(len(records))
        self._chunks.append({})
        for source, rows in by_source(sources, len(records)):
            self.tracks[source].append(records[rows])
            self._chunks[-1][source] = len(rows)

    def chunks(self) -> Iterator[tuple[Array, Array]]:
        """The records, and the source of each."""
        self._file.seek(0)
        for counts in self._chunks:
            content = self._file.read(sum(counts.values()) * self.record.itemsize)
            records = np.frombuffer(content, self.record)
            sources = np.repeat(np.array(list(counts), object), list(counts.values()))
            order = records["place"].argsort()
            yield records[order], sources[order]
