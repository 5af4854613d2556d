"""The readers' ways in, as the models and training call them."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fieldgate.bundle import SHIPPED, read_bundle
from fieldgate.gate.layouts import Sensors
from fieldgate.readers.recordings import timed_frames
from fieldgate.readers.sensors.choice import find_sensors
from fieldgate.readers.stored import DEFAULTS
from fieldgate.readers.tables.table import open_table, time_names
from fieldgate.timing import Timing

LOOP = read_bundle(SHIPPED / "loop").manifest


@contextmanager
def saved_as_csv(body):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        path.write_bytes(body)
        yield path


def read_columns(path, names, options=DEFAULTS):
    return dict(zip(names, open_table(path, names, options).read(names).values.T, strict=True))


def parse_columns(body, names):
    with saved_as_csv(body) as path:
        return read_columns(path, names)


def read_sensors(source, patterns, text=(), time=None, options=DEFAULTS):
    table = open_table(source, [*patterns, *text, *time_names(time)], options)
    return find_sensors(table, patterns, text, time, ())


def manifest_of(names, sensors=None, **timing):
    """A gate's manifest for these sensors, with dates a minute apart in the column `time`."""
    unknown = [None] * len(names)
    usual = {"column": ["time"], "group": None, "dated": True, "step": 60, "threshold": 1}
    layout = Sensors(names=names, units=unknown, ranges=unknown, **sensors or {})
    return LOOP.model_copy(update={"sensors": layout, "time": Timing(**usual | timing)})


def recording(manifest, source, **options):
    """The frames, times and sources that `watch` would judge."""
    chunks = zip(*timed_frames(manifest, source, **options), strict=True)
    return [None if parts[0] is None else np.concatenate(parts) for parts in chunks]
