"""`fieldgate watch`: frames in order, from files or from standard input."""

import sys
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import orjson
from typer import Argument, Option

from fieldgate.cli.episode_table import EpisodeTable
from fieldgate.cli.feed import Feed, arrivals, record
from fieldgate.cli.gate import FieldNames, Repair
from fieldgate.cli.sources import Sources
from fieldgate.cli.terminal import (
    AsJson,
    Dates,
    Encoding,
    LogFile,
    ModelName,
    Sheet,
    SourceKey,
    TimeNames,
)
from fieldgate.errors import InputError, note
from fieldgate.loading import load
from fieldgate.readers.recordings import timed_frames
from fieldgate.readers.stored import Options
from fieldgate.runtime import Device
from fieldgate.streams.log import Log, log_for
from fieldgate.streams.stream import Streaming


def watch(
    model: ModelName,
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[FILE]...", help="Recordings, in order. With none, JSON lines are read."),
    ] = None,
    as_json: AsJson = False,
    lists_slight: Annotated[bool, Option("--all", help="List brief, slight alarms too.")] = False,
    repair: Repair = False,
    explain: Annotated[
        bool, Option("--explain", help="Add the expected readings to JSON.")
    ] = False,
    log: LogFile = None,
    state: Annotated[
        Path | None, Option(metavar="PATH", help="Where the sources' state outlasts a restart.")
    ] = None,
    source: SourceKey = None,
    time: TimeNames = None,
    field: FieldNames = None,
    device: Device = "cpu",
    encoding: Encoding = None,
    dates: Dates = None,
    sheet: Sheet = None,
) -> None:
    """Judge each frame with those before it, and report frozen, jumping and drifting sensors."""
    loaded = load(model, device)
    manifest = loaded.manifest
    options = Options(encoding, dates, sheet)
    latest_log = _log_reader(log, loaded, options)
    with closing(Sources(loaded, latest_log(), state)) as sources:
        judge = partial(sources.judge, file=0, explain=explain, repair=repair)
        if not files:
            feed = Feed(loaded, source, time)
            for lines in arrivals():
                sources.log = latest_log()
                _print(feed.answers(lines, sources.log, judge))
            if ignored := loaded.ignored.most_common():
                counts = (f"{name!r} {count:,}" for name, count in ignored)
                note(f"the times that each key was ignored: {', '.join(counts)}")
            return
        table = EpisodeTable(manifest, lists_slight)
        for number, path in enumerate(files):
            for chunk in timed_frames(manifest, path, time, source, field, options):
                for part in chunk.parts():
                    judged = judge(*part, file=number)
                    if as_json:
                        _print(record(*each) for each in judged)
                    else:
                        table.add(judged)
        if not as_json:
            table.close()
        sources.log.note_unmet(list(sources.known))


def _print(answers: Iterable[Any]) -> None:
    lines = (orjson.dumps(answer, option=orjson.OPT_APPEND_NEWLINE) for answer in answers)
    sys.stdout.buffer.write(b"".join(lines))
    sys.stdout.flush()


def _log_reader(path: Path | None, model: Streaming[Any], options: Options) -> Callable[[], Log]:
    """The log is read again when it changes. A bad edit must not stop a live feed."""
    read = partial(log_for, model, path, options)
    seen = _stamp(path)
    log = read()

    def latest() -> Log:
        nonlocal log, seen
        if (stamp := _stamp(path)) != seen:
            seen = stamp
            try:
                log = read()
            except InputError as error:
                note(f"the log stays as it was, since {error}")
        return log

    return latest


def _stamp(path: Path | None) -> tuple[int, int] | None:
    try:
        return (path.stat().st_mtime_ns, path.stat().st_size) if path else None
    except OSError:
        return None
