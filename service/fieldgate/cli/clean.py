"""`fieldgate clean`: a recording in, and a flag and an estimate for each reading out."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from fieldgate.cleaning.cleaner import Part, cleaning
from fieldgate.cleaning.flags import Flag
from fieldgate.cleaning.table import parts_of
from fieldgate.cleaning.writers import check_destination, write
from fieldgate.cli.gate import FieldNames, each_file, frames_in, is_timed, load_gate
from fieldgate.cli.terminal import (
    Dates,
    Encoding,
    LogFile,
    ModelName,
    Sheet,
    SourceKey,
    TimeNames,
    printable,
)
from fieldgate.errors import InputError
from fieldgate.readers.recordings import named_frames, timed_frames
from fieldgate.readers.stored import Options
from fieldgate.readers.times import Times
from fieldgate.runtime import Device
from fieldgate.streams.log import log_for


def clean(
    model: ModelName,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Recordings, in order.")],
    out: Annotated[Path, Option(help="The table to write: .csv, .parquet or .nc.")],
    log: LogFile = None,
    source: SourceKey = None,
    time: TimeNames = None,
    field: FieldNames = None,
    device: Device = "cpu",
    encoding: Encoding = None,
    dates: Dates = None,
    sheet: Sheet = None,
) -> None:
    """Write a table with a flag and an estimate for each reading."""
    gate = load_gate(model, device)
    manifest = gate.manifest
    options = Options(encoding, dates, sheet)
    check_destination(out, manifest)
    inputs = [file for path in [*files, *filter(None, [log])] for file in each_file(path)]
    if out.exists() and any(file.exists() and out.samefile(file) for file in inputs):
        raise InputError(f"{out} is one of the files to read; choose another --out")

    timing = manifest.time if is_timed(gate, files[0], time, field, options) else None
    if log and not timing:
        raise InputError("--log needs frames that have times")

    def parts(path: Path) -> Iterator[Part]:
        if manifest.sensors:
            return parts_of(named_frames(manifest, path, time, source, options))
        if not timing:
            return map(Part, frames_in(gate, path, field, options))
        chunks = timed_frames(manifest, path, time, source, field, options)
        return (Part(each.frames, Times(each.times, False), each.sources) for each in chunks)

    with cleaning(gate, map(parts, files), log_for(gate, log, options), timing) as cleaned:
        write(cleaned, out)
        counts = sum(np.bincount(each["flag"].ravel(), minlength=10) for each, _ in cleaned)
        tally = (f"{counts[flag]} {flag.name.lower().replace('_', ' ')}" for flag in Flag)  # type: ignore[index]
        print(printable(f"Wrote {len(cleaned)} frames to {out}. Readings: {', '.join(tally)}."))
