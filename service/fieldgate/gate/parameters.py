"""What training learns of single sensors, and its files in a bundle."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass
from types import NoneType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from fieldgate.errors import BundleError
from fieldgate.gate.checks.equations import Equations, Transient
from fieldgate.gate.predictors.channels import Channels
from fieldgate.gate.predictors.lagged import Lagged
from fieldgate.gate.predictors.level import Level, singles
from fieldgate.gate.predictors.precision import DENSE_UP_TO
from fieldgate.readers.numbers import Array

PARAMETERS = "sensors.npz"
FRAME = "frame.onnx"  # for a frame of named sensors that is judged alone
STREAM = "stream.onnx"
EQUATIONS = "equations.onnx"
CLASSIFIER = "classifier.onnx"
FACTORS = (".left", ".right", ".basis", ".cross")


@dataclass(frozen=True)
class FrameLimits:
    sensors: Array  # (2, channels): of the linear error, and of the small network's misfit
    distance: Array  # Mahalanobis, for each channel
    equations: Array

    def constants(self, level: Level) -> dict[str, Array]:
        """All inputs of the frame's graph but the frame."""
        weights = [1 / (self.sensors[0] * level.precision.own), level.nonlinear / self.sensors[1]]
        length = np.full((len(level.spread), 1), 1 / (len(level.spread) * self.distance**2))
        return level.constants() | singles({"weights": np.concatenate(weights), "length": length})


@dataclass(frozen=True)
class StreamLimits:
    logits: Array  # of a fault: the median on sound frames, and the limit
    measured: Array  # the channels that the network judges: no settings, and no lone events
    sensors: Array  # (5, channels): of the level, change, own change, bias and noise
    shares: Array  # of each channel in the mean squares of the first four of those,
    whole: Array  # and the limits of these
    equations: Array  # (2, equations): of the misfit, and of its moving average
    gross: Array  # spreads, beyond which a suspect's sudden error is held
    gradual: Array  # how many times larger an error that came gradually must be
    gains: Array  # of a common change, in each metric

    def constants(self) -> dict[str, Array]:
        """The inputs of the stream's graph that scale its scores."""
        median, limit = self.logits
        weights = np.vstack([self.measured / (limit - median), 1 / self.sensors])
        scaling = {"median": np.full((1, 1), median), "limits": weights}
        return singles(scaling | {"mean": self.shares[:, None], "whole": 1 / self.whole})


@dataclass(frozen=True)
class Parameters:
    channels: Channels
    level: Level
    frame_limits: FrameLimits | None = None
    lagged: Lagged | None = None
    stream_limits: StreamLimits | None = None
    equations: Equations | None = None
    transient: Transient | None = None

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **_large_as(np.float32, _flattened(self, "")))
        return file.getvalue()


def required(files: Mapping[str, bytes], name: str) -> bytes:
    if name not in files:
        raise BundleError(f"the bundle lacks {name}")
    return files[name]


def arrays_of(content: bytes) -> dict[str, Array]:
    return _large_as(np.float64, dict(np.load(io.BytesIO(content), allow_pickle=False)))


def _large_as(kind: type, arrays: dict[str, Array]) -> dict[str, Array]:
    """The factors of a wide plant are stored in single precision, in which its graph has them."""
    large = (name for name, each in arrays.items() if each.size > DENSE_UP_TO**2)
    factors = [name for name in large if name.endswith(FACTORS)]
    return arrays | {name: arrays[name].astype(kind) for name in factors}


def gathered(kind: Any, arrays: dict[str, Array], prefix: str = "") -> Any:
    """The record whose parts are stored under dotted names."""
    values = {}
    for name, hint in get_type_hints(kind).items():
        key = prefix + name
        if key in arrays:
            values[name] = arrays[key]
        elif any(each.startswith(f"{key}.") for each in arrays):
            inner = get_args(hint)[0] if NoneType in get_args(hint) else get_origin(hint) or hint
            values[name] = gathered(inner, arrays, f"{key}.")
    try:
        return kind(**values)
    except TypeError as error:
        raise BundleError(f"the bundle's {PARAMETERS} is incomplete: {error}") from error


def _flattened(record: Any, prefix: str) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for name in get_type_hints(type(record)):
        value = getattr(record, name)
        if is_dataclass(value) or isinstance(value, tuple):
            arrays |= _flattened(value, f"{prefix}{name}.")
        elif value is not None:
            arrays[prefix + name] = value
    return arrays
