"""The latest records of an audit folder, which is read as it grows."""

import re
from collections import deque
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import orjson

from fieldgate.engine.limits import MIB
from fieldgate.observe.audit_files import RECORDS, SEGMENT_NAMES, VERSION_NAMES
from fieldgate.observe.metrics import UNNAMED_SOURCE
from fieldgate.observe.replay import Record
from fieldgate.server.page.episodes import Rejection

MOST_BYTES = 64 * MIB  # that one look reads, latest first
BLOCK_BYTES = MIB
MOST_OF_A_SOURCE = 5000
MOST_IN_ALL = 50_000
WANTED = re.compile(rb'"decision":"(?:physics violation|model uncertainty)"|"kept":')
ID = re.compile(r"(\d{8}T\d{6}-[0-9a-f]{6})-(\d{1,15})")  # a segment, and where the line starts


class Recent:
    """Every rejection, and the accepted frames that were kept beside them. Not thread-safe."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # By model and source, in order of time. A list that changes is replaced by a new one.
        self.by_source: dict[tuple[str, str], list[Rejection]] = {}
        self._files: dict[str, Path] = {}  # by the name of their segment
        self._read_to: dict[Path, int] = {}

    def refresh(self) -> None:
        sizes = {}
        for file in self.folder.glob(f"{VERSION_NAMES}/{SEGMENT_NAMES}/{RECORDS}"):
            with suppress(FileNotFoundError):  # the audit deletes its oldest segments
                sizes[file] = file.stat()
        self._files = {file.parent.name: file for file in sizes}
        if gone := tuple(file.parent.name for file in self._read_to if file not in sizes):
            self._read_to = {file: end for file, end in self._read_to.items() if file in sizes}
            for key, kept in self.by_source.items():
                self.by_source[key] = [each for each in kept if not each.id.startswith(gone)]
        budget, found = MOST_BYTES, list[Rejection]()
        for file in sorted(sizes, key=lambda file: -sizes[file].st_mtime_ns):
            end = sizes[file].st_size
            start = max(self._read_to.get(file, 0), end - budget)
            budget -= max(end - start, 0)
            with suppress(FileNotFoundError):
                self._read_to[file] = _read(file, start, end, found) if start < end else end
        self._add(found)

    def record(self, id: str) -> tuple[Record, Path] | None:
        """A record and its segment's folder. It need not be among the latest."""
        if (match := ID.fullmatch(id)) and (file := self._files.get(match[1])):
            with suppress(OSError, orjson.JSONDecodeError), file.open("rb") as lines:
                lines.seek(max(int(match[2]) - 1, 0))
                if not int(match[2]) or lines.read(1) == b"\n":
                    return orjson.loads(lines.readline()), file.parent
        return None

    def _add(self, found: list[Rejection]) -> None:
        fresh: dict[tuple[str, str], list[Rejection]] = {}
        for each in found:
            fresh.setdefault((each.model, each.source), []).append(each)
        for key, more in fresh.items():
            both = [*self.by_source.get(key, ()), *more]
            self.by_source[key] = sorted(both, key=lambda each: (each.judged, each.history or 0))
        # A source that floods the audit gives way, so that a quiet one keeps its records.
        most = MOST_OF_A_SOURCE
        while most > 1 and sum(min(len(k), most) for k in self.by_source.values()) > MOST_IN_ALL:
            most //= 2
        kept = {
            key: each[-most:] if len(each) > most else each
            for key, each in self.by_source.items()
            if each
        }
        latest = deque(sorted(kept, key=lambda key: kept[key][-1].judged), MOST_IN_ALL)
        self.by_source = {key: kept[key] for key in latest}


def _read(file: Path, start: int, end: int, found: list[Rejection]) -> int:
    """Add the wanted records among the whole lines up to `end`, and say where those lines end."""
    with file.open("rb", buffering=BLOCK_BYTES) as lines:
        lines.seek(start)
        for line in lines:
            if start >= end or not line.endswith(b"\n"):
                break
            if WANTED.search(line):
                with suppress(ValueError, LookupError, TypeError):  # a cut or damaged line
                    found.append(in_brief(f"{file.parent.name}-{start}", orjson.loads(line)))
            start += len(line)
    return start


def in_brief(id: str, record: Record) -> Rejection:
    suspects = record.get("suspects") or []
    physics = record.get("physics") or {}
    score, threshold = physics.get("score"), physics.get("threshold")
    return Rejection(
        id=id,
        judged=datetime.fromisoformat(record["time"]).timestamp(),
        model=record["model"]["name"],
        source=record["source"] or UNNAMED_SOURCE,
        decision=record["decision"],
        detail=record["detail"],
        sensors=tuple(map(_name, suspects)) or _place(record),
        faults=tuple(each.get("fault") for each in suspects),
        history=record.get("history"),
        time=record.get("frame_time"),
        ratio=score / threshold if score is not None and threshold else None,
    )


def _name(suspect: Record) -> str:
    """Release 0.1.0 wrote only a suspect's place."""
    return str(suspect.get("sensor") or "row {row}, col {col}".format_map(suspect))


def _place(record: Record) -> tuple[str, ...]:
    """Of a reading that an E-PINN checked."""
    point = ", ".join(f"{value:.6g}" for value in record.get("point", ()))
    return (f"the reading at ({point})",) if point else ()
