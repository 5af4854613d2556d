"""A problem's table of named sensors, read and checked."""

import difflib
import math
import re
from dataclasses import dataclass

import numpy as np

from fieldgate.errors import ProblemError, note
from fieldgate.gate.calibration import fields_needed
from fieldgate.gate.finding import LARGEST_READING
from fieldgate.gate.layouts import Sensors
from fieldgate.readers.cleaning import first_copies, likely_sentinel
from fieldgate.readers.numbers import Array
from fieldgate.readers.recordings import by_source
from fieldgate.readers.sensors.choice import Wanted, find_sensors
from fieldgate.readers.sensors.naming import SensorNames
from fieldgate.readers.tables.columns import Columns
from fieldgate.stale import STALE
from fieldgate.streams.log import Log, read_log
from fieldgate.timing import Timing
from fieldgate_training.gate.data.dataset import class_indices
from fieldgate_training.gate.data.recording import Recording
from fieldgate_training.gate.named.schema import SensorsProblem
from fieldgate_training.gate.physics.balances import BalanceModel
from fieldgate_training.gate.sensors.kinds import LEAST_READINGS, resolutions

MOST_SENSORS = 2000
MOST_READINGS = 2**22  # more would cost time and teach little


@dataclass(frozen=True)
class SensorData:
    recording: Recording
    sensors: Sensors
    columns: Columns
    labels: list[str]
    resolution: Array
    states: Array
    ends: Array  # (2, sensors): the least and the greatest possible reading
    log: Log


def read_sensor_data(problem: SensorsProblem) -> SensorData:
    data = problem.data
    keys = data.model_dump(include={"sensors", "time", "label", "group", "tag", "value", "step"})
    wanted = Wanted(**keys, missing=problem.sensor.missing)
    columns, layout = find_sensors(data.path, wanted, data.options)
    names = columns.names
    if len(names) > MOST_SENSORS:
        raise ProblemError(f"data.sensors: {len(names):,} columns; a gate takes {MOST_SENSORS:,}")
    for key in problem.sensor.named:
        _column(f"sensor.named.{key}", key, names)
    log = _without_muted(problem, columns)
    each = [problem.sensor.of(name) for name in names]
    ends = np.array([s.range or (-LARGEST_READING, LARGEST_READING) for s in each]).T
    readings = _possible(columns, ends, [sensor.range is not None for sensor in each])

    declared = np.array([sensor.resolution or np.nan for sensor in each])
    states = resolutions(readings)[1]
    rounded = ~np.isnan(declared) & ~states
    steps = np.round(readings[:, rounded] / declared[rounded])
    readings[:, rounded] = steps / (1 / declared[rounded])  # as a decimal of few digits is read
    resolution, states = resolutions(readings)
    resolution = np.where(states, resolution, np.fmax(resolution, declared))

    labels, classes = class_indices(
        _text(columns, "label", data.label), data.label, problem.classifier
    )
    times = columns.time.values if columns.time else None
    recording = Recording.ordered(readings, times, _text(columns, "group", data.group), classes)
    recording = _usable(recording, len(columns), problem.decision.false_alarm)
    declarations = {
        "units": [sensor.unit or unit for sensor, unit in zip(each, layout.units, strict=True)],
        "ranges": [sensor.range for sensor in each],
        "states": [name for name, state in zip(names, states, strict=True) if state],
    }
    sensors = layout.model_copy(update=declarations)
    return SensorData(recording, sensors, columns, labels, resolution, states, ends, log)


def balances_of(problem: SensorsProblem, names: list[str]) -> BalanceModel | None:
    if not (physics := problem.physics):
        return None
    words = set(re.findall(r"\w+", str(physics.equation)))
    symbols = {name: at for at, name in enumerate(names) if name in words and name != "t"}
    for symbol, name in problem.data.variables.items():
        symbols[symbol] = _column(f"data.variables.{symbol}", name, names)
    if len(set(symbols.values())) < len(symbols):
        raise ProblemError("data.variables: a column has two symbols in the equations")
    noise = np.array([problem.sensor.of(name).noise or np.nan for name in names])
    try:
        return BalanceModel(physics.equation, symbols, physics.constants, physics.unknowns, noise)
    except ProblemError as error:
        if "is not declared" not in str(error):
            raise
        raise ProblemError(
            f"{str(error).partition(';')[0]}. A symbol is a sensor's name, a constant or an "
            'unknown; for a column such as "FT-201", add data.variables = { q = "FT-201" }'
        ) from error


def _without_muted(problem: SensorsProblem, columns: Columns) -> Log:
    """The readings of muted sensors become gaps, in place."""
    data = problem.data
    if not (data.log and data.time and columns.time):
        return Log()
    timing = Timing.of(columns.time, 1, column=data.time, group=data.group, threshold=1)
    log = read_log(data.log, SensorNames(columns.names), timing, data.options)
    sensors = {name: index for index, name in enumerate(columns.names)}
    sources = dict(by_source(columns.text[data.group] if data.group else None, len(columns)))
    log.note_unmet(list(sources))
    count = 0
    for source, rows in sources.items():
        frames, muted = np.nonzero(log.muted(source, columns.seconds[rows], sensors))
        count += int(np.isfinite(columns.values[rows[frames], muted]).sum())
        columns.values[rows[frames], muted] = STALE
    if count:
        note(f"readings of sensors that the log mutes were left out: {count:,}")
    return log


def _column(key: str, name: str, names: list[str]) -> int:
    if name not in names:
        nearest = difflib.get_close_matches(name, names, 1, 0)[0]
        raise ProblemError(f"{key}: {name!r} is not among the sensors; the nearest is {nearest!r}")
    return names.index(name)


def _text(columns: Columns, key: str, name: str | None) -> Array | None:
    if name is None:
        return None
    if (empty := columns.text[name] == "").any():
        raise ProblemError(f"data.{key}: {columns.place(int(empty.argmax()))} has no {key}")
    values = columns.text[name]
    return (
        values.astype(np.int64)
        if all(re.fullmatch(r"0|[1-9]\d{0,8}", v) for v in np.unique(values))
        else values
    )


def _possible(columns: Columns, ends: Array, declared: list[bool]) -> Array:
    """The readings, with gaps for those outside their range."""
    outside = (columns.values < ends[0]) | (columns.values > ends[1])
    readings = np.where(outside, STALE, columns.values)
    for index, (name, values) in enumerate(zip(columns.names, readings.T, strict=True)):
        if outside[:, index].mean() > 0.5:
            raise ProblemError(
                f"sensor.range: most readings of {name} lie outside it; check its unit"
            )
        value = None if declared[index] else likely_sentinel(values)
        if value is not None and abs(value) >= 99:
            raise ProblemError(
                f"{columns.place(int(np.isclose(values, value).argmax()))} has {name} = "
                f"{value:.9g}, far from the rest. If that marks a gap, set sensor.missing = "
                f"[{value:.9g}]; if it is real, give that sensor a range that holds it"
            )
    if outside.any():
        note(f"readings outside their range count as gaps: {outside.sum():,}")
    return readings


def _usable(recording: Recording, rows: int, false_alarm: float) -> Recording:
    if len(recording) < rows:
        note(f"rows that repeat the time of another were left out: {rows - len(recording):,}")
    recording = (
        recording[(~np.isnan(recording.readings)).sum(1) > 0]
        if recording.times is None
        else recording
    )
    distinct = first_copies(recording.readings)
    if recording.times is None and not distinct.all():
        note(f"rows that are exact copies of earlier ones were left out: {(~distinct).sum():,}")
        recording = recording[distinct]
    if distinct.sum() == 1 < len(distinct):
        raise ProblemError("data.sensors: every row has the same readings; is the feed frozen?")
    least = math.ceil(1.25 * max(fields_needed(false_alarm), 50))
    if len(recording) < least:
        raise ProblemError(
            f"a false-alarm rate of {false_alarm:g} needs at least {least} different rows; there "
            f"are {len(recording)}. Add rows, or raise decision.false_alarm"
        )
    if ((~np.isnan(recording.readings)).sum(0) < LEAST_READINGS).all():
        raise ProblemError(f"data.sensors: no sensor has {LEAST_READINGS} readings")
    if not (kept := recording.sample(MOST_READINGS)).all():
        note(f"training uses {kept.sum():,} rows, in stretches across the file")
        return recording[kept]
    return recording
