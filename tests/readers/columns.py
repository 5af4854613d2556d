"""The readers' ways in, as the models and training call them."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fieldgate.bundle import SHIPPED, read_bundle
from fieldgate.gate.layouts import Sensors
from fieldgate.readers.recordings import timed_frames
from fieldgate.readers.sensors.choice import Wanted, find_sensors
from fieldgate.readers.stored import DEFAULTS
from fieldgate.readers.tables.table import open_table
from fieldgate.stale import is_stale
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


def read_sensors(source, patterns, label=None, time=None, options=DEFAULTS, **keys):
    """The frames that training would learn from."""
    return find_sensors(source, Wanted(patterns, time, label, **keys), options)[0]


def manifest_of(names, sensors=None, **timing):
    """A gate's manifest for these sensors, with dates a minute apart in the column `time`."""
    unknown = [None] * len(names)
    usual = {"column": ["time"], "group": None, "dated": True, "step": 60, "threshold": 1}
    layout = Sensors(names=names, units=unknown, ranges=unknown, **sensors or {})
    return LOOP.model_copy(update={"sensors": layout, "time": Timing(**usual | timing)})


def recording(manifest, table, **options):
    """The frames, times and sources that `watch` would judge."""
    chunks = zip(*timed_frames(manifest, table, **options), strict=True)
    return [None if parts[0] is None else np.concatenate(parts) for parts in chunks]


def learned(source, patterns=("*",), time="time", options=DEFAULTS, **keys):
    """A training file's frames, and the manifest that a gate would get from them."""
    frames, layout = find_sensors(source, Wanted(patterns, time, **keys), options)
    timing = Timing.of(frames.time, 60, column=[time], group=keys.get("group"), threshold=1)
    missing = keys.get("missing", [])
    update = {"sensors": layout, "time": timing, "units": frames.units, "missing": missing}
    return frames, LOOP.model_copy(update=update)


def assert_same(found, expected):
    """Equal, down to which gaps are withdrawn readings."""
    found, expected = (np.array(each, np.float64) for each in (found, expected))
    np.testing.assert_array_equal(found, expected, strict=True)
    np.testing.assert_array_equal(is_stale(found), is_stale(expected))
