"""`fieldgate compare`: two gates side by side on a sound recording."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import orjson
from typer import Argument, Exit

from fieldgate.cli.gate import FieldNames, frames_in, is_timed, load_gate
from fieldgate.cli.terminal import (
    AsJson,
    Dates,
    Encoding,
    LogFile,
    Sheet,
    SourceKey,
    TimeNames,
    printable,
)
from fieldgate.errors import InputNote
from fieldgate.gate.comparison import Comparison, Recording, compared
from fieldgate.gate.model import Gate
from fieldgate.readers.recordings import recordings_in
from fieldgate.readers.stored import Options
from fieldgate.runtime import Device
from fieldgate.streams.log import Log, log_for

# After training, when nobody has asked to wait.
MOST_FRAMES = 5000
MOST_SENSORS = 16


class Where(NamedTuple):
    """A recording, which each gate reads in its own way."""

    files: Sequence[Path]
    field: list[str] | None
    options: Options
    log: Path | None = None
    time: list[str] | None = None
    source: str | None = None

    def recordings(self, gate: Gate) -> list[Recording]:
        files, field, options, _, time, source = self
        if is_timed(gate, files[0], time, field, options):
            found = recordings_in(gate.manifest, files, time, source, field, options)
            return list(map(Recording._make, found))
        parts = [part for path in files for part in frames_in(gate, path, field, options)]
        return [Recording(None, None, np.concatenate(parts))]

    def actions(self, gate: Gate) -> Log:
        return log_for(gate, self.log if gate.manifest.time else None, self.options)


def compare(
    old: Annotated[str, Argument(help="The gate in use: a bundle's folder, or a shipped name.")],
    new: Annotated[str, Argument(help="The gate that is to replace it.")],
    files: Annotated[list[Path], Argument(metavar="FILE...", help="A sound recording, in order.")],
    as_json: AsJson = False,
    log: LogFile = None,
    source: SourceKey = None,
    time: TimeNames = None,
    field: FieldNames = None,
    device: Device = "cpu",
    encoding: Encoding = None,
    dates: Dates = None,
    sheet: Sheet = None,
) -> None:
    """Set two gates side by side, and exit with 1 if the new one is clearly worse."""
    gates = [load_gate(name, device) for name in (old, new)]
    where = Where(files, field, Options(encoding, dates, sheet), log, time, source)
    comparison = compared(
        gates, list(map(where.recordings, gates)), list(map(where.actions, gates))
    )
    print(_as_json(comparison) if as_json else _as_table(comparison, gates))
    if comparison.is_worse:
        raise Exit(1)


def after_training(gates: Sequence[Gate], where: Where) -> str:
    """The comparison on the last fifth of the file that the second gate was trained on."""
    with warnings.catch_warnings(action="ignore", category=InputNote):  # training has told them
        recordings = [_last_part(where.recordings(gate)) for gate in gates]
        comparison = compared(gates, recordings, list(map(where.actions, gates)), MOST_SENSORS)
    return (
        f"{_as_table(comparison, gates)}\nThese are the last frames of the "
        "training file, which flatter the new gate. fieldgate compare takes later ones, and tries "
        "every sensor."
    )


def _last_part(recordings: list[Recording]) -> list[Recording]:
    total = sum(len(each.frames) for each in recordings)
    left = min(max(total // 5, 200), MOST_FRAMES)
    parts = []
    for source, times, frames in reversed(recordings):
        if left > 0:
            parts.append(
                Recording(source, None if times is None else times[-left:], frames[-left:])
            )
            left -= len(frames)
    return parts[::-1]


def _as_json(comparison: Comparison) -> str:
    sides = {
        title: {
            "frames": figures.frames,
            "false_alarms": figures.false_alarms,
            "smallest_bias": {name: figures.usual(name) for name in figures.smallest},
        }
        for title, figures in vars(comparison).items()
    }
    blinder = list(filter(comparison.is_blinder, comparison.sensors))
    verdict = {"worse": comparison.is_worse, "more_false_alarms": comparison.cries_wolf}
    return orjson.dumps({**sides, **verdict, "blinder_to": blinder}).decode()


def _as_table(comparison: Comparison, gates: Sequence[Gate]) -> str:
    sides = comparison.old, comparison.new
    units: dict[str, str | None] = {}
    for sensors in filter(None, (gate.manifest.sensors for gate in gates)):
        units |= zip(sensors.names, sensors.units, strict=True)
    alarms = (f"{each.false_alarms:.1%}" for each in sides)
    rows = [
        (
            "",
            *(f"{t} {g.manifest.version}" for t, g in zip(("old", "new"), gates, strict=True)),
            "",
        ),
        (f"False alarms in {sides[1].frames:,} frames", *alarms, "worse" * comparison.cries_wolf),
        ("Smallest bias that is caught", "", "", ""),
    ]
    for name in comparison.sensors:
        sizes = (_size(each.usual(name)) if name in each.smallest else "absent" for each in sides)
        title = f"  {name} ({units[name]})" if units.get(name) else f"  {name}"
        rows.append((printable(title), *sizes, "worse" * comparison.is_blinder(name)))
    width = max(len(row[0]) for row in rows)
    lines = [f"{title:{width}}  {a:>12}  {b:>12}  {mark}".rstrip() for title, a, b, mark in rows]
    verdict = "clearly worse" if comparison.is_worse else "not clearly worse"
    return "\n".join([*lines, f"The new gate is {verdict}."])


def _size(size: float) -> str:
    if math.isfinite(size):
        return f"{float(f'{size:.2g}'):g}"
    return "not tried" if math.isnan(size) else "none"
