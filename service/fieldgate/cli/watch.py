"""`fieldgate watch`: frames in order, from files or from standard input."""

import sys
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import orjson
from typer import Argument, Option

from fieldgate.cli.episode_table import EpisodeTable
from fieldgate.cli.gate import FieldNames, Repair, load_gate
from fieldgate.cli.terminal import AsJson, Dates, Encoding, ModelName, Sheet
from fieldgate.errors import FieldgateError, InputError, TooLargeError, note
from fieldgate.gate.model import Gate
from fieldgate.gate.verdict import Verdict
from fieldgate.readers.jsons import parse_json
from fieldgate.readers.messages import Message
from fieldgate.readers.recordings import by_source, timed_frames, timing_of
from fieldgate.readers.stored import Options
from fieldgate.runtime import Device
from fieldgate.stale import is_stale

HISTORY_BYTES = 2**30  # of all sources together
LONGEST_LINE = 2**26


def watch(
    model: ModelName,
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[FILE]...", help="Recordings, in order. With none, JSON lines are read."),
    ] = None,
    as_json: AsJson = False,
    repair: Repair = False,
    explain: Annotated[
        bool, Option("--explain", help="Add the expected readings to JSON.")
    ] = False,
    source: Annotated[
        str | None, Option(metavar="KEY", help="The column or key that tells sources apart.")
    ] = None,
    time: Annotated[
        list[str] | None, Option(metavar="NAME", help="The time column. [default: as in training]")
    ] = None,
    field: FieldNames = None,
    device: Device = "cpu",
    encoding: Encoding = None,
    dates: Dates = None,
    sheet: Sheet = None,
) -> None:
    """Judge each frame with those before it, and report frozen, jumping and drifting sensors."""
    gate = load_gate(model, device)
    sources = Sources(gate, explain, repair)
    if not files:
        for line in _lines():
            sys.stdout.buffer.write(orjson.dumps(_answer(sources, line, source, time)) + b"\n")
            sys.stdout.flush()
        if gate.ignored:
            counts = (f"{name!r} {count:,}" for name, count in gate.ignored.most_common())
            note(f"the times that each key was ignored: {', '.join(counts)}")
        return
    table = EpisodeTable(gate)
    options = Options(encoding, dates, sheet)
    for path in files:
        sources.next_file()
        for frames, times, names in timed_frames(gate.manifest, path, time, source, field, options):
            judged = sources.judge_all(frames, times, names)
            if as_json:
                sys.stdout.buffer.writelines(
                    orjson.dumps(_record(*each)) + b"\n" for each in judged
                )
            else:
                table.add(judged)
    if not as_json:
        table.close()


class Sources:
    """Each source's history. When memory is full, the one that has been silent longest goes."""

    def __init__(self, gate: Gate, explain: bool, repair: bool) -> None:
        timing_of(gate.manifest)
        self.gate = gate
        self._options = (explain, repair)
        self._histories: OrderedDict[str | None, bytes] = OrderedDict()
        self._ends: dict[str | None, float] = {}
        self._in_this_file: set[str | None] = set()

    def judge(self, name: str | None, times: Any, frames: Any) -> list[Verdict]:
        history, verdicts = self.gate.run(self._histories.get(name), times, frames, *self._options)
        self._histories[name] = history
        self._histories.move_to_end(name)
        if (len(self._histories) - 1) * len(history) > HISTORY_BYTES:
            self._histories.popitem(last=False)
        return verdicts

    def next_file(self) -> None:
        self._in_this_file.clear()

    def judge_all(
        self, frames: np.ndarray, times: np.ndarray, names: np.ndarray | None
    ) -> list[tuple[str | None, Verdict]]:
        """In the order of the frames, however their sources are interleaved."""
        judged: dict[int, tuple[str | None, Verdict]] = {}
        for name, rows in by_source(names, len(times)):
            # A file whose clock starts again is a recording of its own.
            if name not in self._in_this_file and times[rows[0]] < self._ends.get(name, -np.inf):
                self._histories.pop(name, None)
            self._in_this_file.add(name)
            self._ends[name] = times[rows[-1]]
            verdicts = self.judge(name, times[rows], frames[rows])
            judged |= {row: (name, v) for row, v in zip(rows.tolist(), verdicts, strict=True)}
        return [judged[row] for row in range(len(times))]


def _record(source: str | None, verdict: Verdict) -> Any:
    return verdict if source is None else {"source": source, **vars(verdict)}


def _lines() -> Iterator[bytes | None]:
    """None stands for a line that is too long, which is passed over without being kept."""
    while line := sys.stdin.buffer.readline(LONGEST_LINE):
        if len(line) < LONGEST_LINE:
            yield from [line] * bool(line.strip())
            continue
        while line and not line.endswith(b"\n"):
            line = sys.stdin.buffer.readline(LONGEST_LINE)
        yield None


def _answer(sources: Sources, line: bytes | None, key: str | None, time: list[str] | None) -> Any:
    """A bad line gets an error, and the stream goes on."""
    gate = sources.gate
    name = None
    try:
        if line is None:
            raise TooLargeError(f"the line is longer than {LONGEST_LINE:,} bytes")
        message = Message(parse_json(line))
        if group := key or gate.timing.group:
            name = message.source(group, needed=bool(key))
        seconds = gate.seconds(message.time(time or gate.timing.column))
        ignored = gate.ignored.total()
        frames = gate.batch(message.readings())
        if len(frames) != 1:
            raise InputError(f"a line holds one frame, not {len(frames)}")
        if (
            gate.ignored.total() > ignored
            and (np.isnan(frames) & ~is_stale(frames.astype(float))).all()
        ):
            raise InputError(f"the line has no reading of a sensor of {gate.manifest.name}")
        return _record(name, sources.judge(name, [seconds], frames)[0])
    except FieldgateError as error:
        return {"error": str(error)} | ({} if name is None else {"source": name})
