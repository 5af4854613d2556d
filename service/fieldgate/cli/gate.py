"""The commands of a gate: classify fields, and reset its threshold."""

import sys
from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Annotated

import numpy as np
import orjson
from typer import Argument, Option

from fieldgate.bundle import find_bundle
from fieldgate.cli.terminal import (
    AsJson,
    AsStored,
    Dates,
    Encoding,
    ModelName,
    Replace,
    Sheet,
    figure,
    printable,
)
from fieldgate.cli.verdict_table import VerdictTable
from fieldgate.destination import Destination
from fieldgate.errors import InputError, note
from fieldgate.gate.model import Gate
from fieldgate.gate.recalibration import recalibrate
from fieldgate.loading import load
from fieldgate.readers.fields import model_fields
from fieldgate.readers.files import files_in, is_many, reading
from fieldgate.readers.numbers import Array
from fieldgate.readers.recordings import recordings_in, timed_frames
from fieldgate.readers.sensors.records import sensor_frames
from fieldgate.readers.stored import Options
from fieldgate.runtime import Device, usable_cpus

READINGS_A_CORE = 2**20  # in one slice of a file
MOST_CORES = 16
DROPPED_SHOWN = 20

FieldNames = Annotated[
    list[str] | None,
    Option("--field", metavar="NAME", help="The array of fields; repeat it for each component."),
]
Repair = Annotated[
    bool, Option("--repair", help="Replace the suspects by their expected values, and judge again.")
]


def classify(
    model: ModelName,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Files or folders of fields.")],
    as_json: AsJson = False,
    explain: Annotated[
        bool, Option("--explain", help="Add the suspect sensors, and in JSON the reconstruction.")
    ] = False,
    repair: Repair = False,
    field: FieldNames = None,
    device: Device = "cpu",
    encoding: Encoding = None,
    dates: Dates = None,
    sheet: Sheet = None,
    as_stored: AsStored = False,
) -> None:
    """Give each field a label, "physics violation" or "model uncertainty"."""
    gate, options = load_gate(model, device), Options(encoding, dates, sheet, as_stored)
    files = [file for path in files for file in each_file(path)]
    table = VerdictTable(gate, files)
    for path in files:
        start = 0
        for frames in frames_in(gate, path, field, options, 1 if explain else usable_cpus()):
            verdicts = gate.verdicts(frames, explain, repair)
            if as_json:
                sys.stdout.buffer.write(b"\n".join(map(orjson.dumps, verdicts)) + b"\n")
            else:
                table.add(path, start, verdicts)
            sys.stdout.flush()
            start += len(verdicts)
    table.close()


def calibrate(
    model: ModelName,
    file: Annotated[Path, Argument(help="Clean fields that the model was not trained on.")],
    out: Annotated[Path, Option(help="Folder for the new bundle.")],
    false_alarm: Annotated[
        float | None, Option(help="The share of clean fields to stop. [default: the model's]")
    ] = None,
    field: FieldNames = None,
    device: Device = "cpu",
    encoding: Encoding = None,
    dates: Dates = None,
    sheet: Sheet = None,
    as_stored: AsStored = False,
    replace: Replace = False,
) -> None:
    """Write a copy of a gate whose physics threshold is set from new clean fields."""
    source = find_bundle(model)
    if any(p.exists() and p.samefile(source) for p in (out.resolve(), *out.resolve().parents)):
        raise InputError(f"--out must lie outside {source}, the bundle that is being calibrated")
    gate, options = load_gate(model, device), Options(encoding, dates, sheet, as_stored)
    destination = Destination(out, gate.manifest.kind, gate.manifest.name, replace)
    destination.check()
    none = np.empty((0, *gate.manifest.layout.shape), np.float32)
    frames = np.concatenate([none, *frames_in(gate, file, field, options)])
    recordings = []
    if is_timed(gate, file, None, field, options):
        found = recordings_in(gate.manifest, [file], field=field, options=options)
        recordings = [(times, readings) for _, times, readings in found]
    bundle, report = recalibrate(gate, frames, false_alarm, recordings)
    destination.write(bundle, report)

    manifest, calibration = bundle.manifest, bundle.manifest.calibration
    print(f"Wrote {manifest.name} {manifest.version} to {out}, with report.html")
    print(
        f"Physics threshold: {figure(manifest.thresholds.physics)} "
        f"(was {figure(gate.manifest.thresholds.physics)}), for a false-alarm rate of "
        f"{figure(100 * calibration.false_alarm)}%, from {calibration.fields} fields"
    )
    if manifest.time and recordings:
        was = figure(gate.timing.threshold)
        print(f"Threshold in streams: {figure(manifest.time.threshold)} (was {was})")
    shown = ", ".join(map(str, calibration.dropped[:DROPPED_SHOWN])) or "none"
    unseen = len(calibration.dropped) - DROPPED_SHOWN
    more = f" and {unseen} more, listed in manifest.json" if unseen > 0 else ""
    print(f"Fields dropped as gross outliers: {shown}{more}")


def load_gate(model: str, device: Device) -> Gate:
    gate = load(model, device)
    if not isinstance(gate, Gate):
        raise InputError(f"{model} is an E-PINN, not a gate; use fieldgate predict or check")
    return gate


def is_timed(
    gate: Gate, path: Path, time: list[str] | None, field: list[str] | None, options: Options
) -> bool:
    """Whether the file is judged as a stream. A grid's fields may come without their times."""
    if gate.manifest.time and gate.manifest.grid and not time:
        try:
            next(timed_frames(gate.manifest, path, field=field, options=options))
        except InputError as error:
            note(f"the tests over time are left out, since the file gives no times: {error}")
            return False
    return gate.manifest.time is not None


def each_file(path: Path) -> list[Path]:
    with reading(path):
        return files_in(path) if is_many(path) else [path]


def frames_in(
    gate: Gate, path: Path, field: list[str] | None, options: Options, cores: int = 1
) -> Iterator[Array]:
    """A slice at a time, so that memory does not grow with the file."""
    if gate.manifest.sensors:
        yield from sensor_frames(gate.manifest, path, options)
        return
    fields = model_fields(path, gate.manifest, field, options)
    step = max(1, min(cores, MOST_CORES) * READINGS_A_CORE // prod(fields.shape[1:]))
    batches = (gate.batch(fields[start : start + step]) for start in range(0, len(fields), step))
    if len(fields) <= step or not sys.stderr.isatty():
        yield from batches
        return
    from tqdm import tqdm  # with its lock, it would add a twentieth to every command's start

    with tqdm(desc=printable(path.name), total=len(fields), unit=" fields", leave=False) as bar:
        for batch in batches:
            if sys.stdout.isatty():  # the verdicts are printed where the bar is
                bar.clear()
            yield batch
            bar.update(len(batch))
