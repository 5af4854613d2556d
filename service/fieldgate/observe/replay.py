"""Judging an audit's rejections again, each with the bundle and the history that it had then."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from fieldgate.decision import Decision
from fieldgate.epinn.answers import Reading, Readings
from fieldgate.epinn.model import Epinn
from fieldgate.errors import InputError
from fieldgate.gate.model import Gate
from fieldgate.gate.verdict import Verdict
from fieldgate.loading import Model, load
from fieldgate.observe.audit_files import RECORDS, SEGMENT_NAMES

Record = dict[str, Any]
Answer = Verdict | Reading | Readings


def replay(path: Path, explain: bool, repair: bool) -> Iterator[tuple[Record, Answer]]:
    """Each rejection under a path, with its new verdict.

    The path is an audit folder, the folder of one version in it, or one segment.
    """
    path = path.resolve()
    patterns = (RECORDS, f"{SEGMENT_NAMES}/{RECORDS}", f"*/{SEGMENT_NAMES}/{RECORDS}")
    files = [file for pattern in patterns for file in path.glob(pattern)]
    if not files:
        raise InputError(f"{path} holds no audit: there is no {RECORDS} in it")
    load_once = lru_cache(maxsize=8)(load)
    for file in sorted(files, key=lambda file: file.parent.name):
        for record in _rejections(file):
            model = load_once(file.parents[1] / Path(record["bundle"]).name)
            yield record, _judge(model, record, file.parent, explain, repair)


def kept_frame(segment: Path, record: Record) -> NDArray[np.float64]:
    kept = record["kept"]
    frames = np.load(segment / Path(kept["file"]).name, "r", allow_pickle=False)
    return np.array(frames[kept["index"]])


def kept_history(segment: Path, record: Record) -> bytes | None:
    """The history that a stream's frame was judged with, which is empty for its first frame."""
    place = record["kept"].get("history")
    if not (place and place["bytes"]):
        return place and b""
    with (segment / Path(place["file"]).name).open("rb") as histories:
        histories.seek(place["start"])
        return histories.read(place["bytes"])


def _rejections(file: Path) -> Iterator[Record]:
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.endswith(b"\n"):  # a kill can cut the last line
                return
            try:
                record = orjson.loads(line)
            except orjson.JSONDecodeError as error:
                raise InputError(f"line {number} of {file} is damaged") from error
            if record.get("decision") not in (None, Decision.ACCEPTED):  # an action has none
                yield record


def _judge(model: Model, record: Record, segment: Path, explain: bool, repair: bool) -> Answer:
    if isinstance(model, Epinn) and "point" in record:
        given = record.get("values") or {model.manifest.measured[0]: record["value"]}
        values = {name: [np.nan if value is None else value] for name, value in given.items()}
        return model.check([record["point"]], values, record.get("false_alarm"))[0]
    frame = kept_frame(segment, record)
    history = kept_history(segment, record)
    if history is None and isinstance(model, Gate):
        return model.verdicts(frame[None], explain, repair)[0]
    return model.step(history, record["kept"]["seconds"], frame, explain, repair)[1]
