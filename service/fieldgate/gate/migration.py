"""Gates and histories of format 2, on today's step.

Their Gaussians, autoregression, equations and limits carry over. The shipped autoencoder takes the
place of their rules and of their small networks.
"""

import math
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

import fieldgate_models
from fieldgate.decision import Fault
from fieldgate.gate.checks.equations import Equations, Transient
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.observer import Observer
from fieldgate.gate.parameters import (
    FRAME,
    STREAM,
    FrameLimits,
    Parameters,
    StreamLimits,
    arrays_of,
    gathered,
)
from fieldgate.gate.predictors.channels import Channels
from fieldgate.gate.predictors.lagged import BASELINE_FRAMES, KNEE, RATES, Lagged, describe
from fieldgate.gate.predictors.level import Level
from fieldgate.gate.predictors.precision import Precision
from fieldgate.readers.numbers import Array
from fieldgate.streams import holds
from fieldgate.streams.history import Clock, blank_state

MONITOR = "monitor.npz"
GRAPHS = Path(fieldgate_models.__file__).parent / "autoencoder"


def older_gate(
    manifest: GateManifest, files: Mapping[str, bytes]
) -> tuple[Parameters, dict[str, bytes]]:
    """The parameters, and the graphs that the bundle lacks."""
    old = arrays_of(files[MONITOR])
    count = len(old["mean"])
    balances = len(old.get("equations.inflation", old.get("transient.inflation", ())))
    sizes = [count, balances, count, 1, 1, 1, count, balances, count, count]
    level_limits, now, change_limits, _, _, gain, _, lasting, _, repeats, _ = np.split(
        old["limits"], np.cumsum(sizes)
    )
    alone = np.split(old["frame_limits"], np.cumsum(sizes))

    precision = Precision.of(old["level.variance"], old["level.loadings"])
    level = Level.linear(precision, old["level.inflation"] / np.sqrt(precision.own))
    distance = alone[3][0] * np.sqrt(old["level.usual"])
    frame_limits = FrameLimits(
        np.stack([alone[0] * level.spread, np.ones(count)]), distance, alone[1]
    )
    resting = old.get("timing.resting", np.full((2, count), np.nan))
    settings = old.get("settings", np.zeros(count, bool))
    nothing = np.zeros(count, bool)
    channels = Channels(
        mean=old["mean"],
        scale=old["scale"],
        low=old["low"],
        high=old["high"],
        unlearned=old["unlearned"],
        settings=settings,
        seen=np.outer([-np.inf, np.inf], np.ones(count)),
        periods=np.zeros(count),
        counters=nothing,
        restarts=np.full(count, -np.inf),
        carried=nothing,
        floors=np.nan_to_num(resting[0], nan=-np.inf),
        most_repeats=np.stack([np.where(settings, np.inf, repeats), np.full(count, np.inf)]),
    )
    lagged = limits = None
    if manifest.time:
        lagged = _lagged(old, level, channels.most_repeats[0], manifest.calibration.fields)
        wide = np.stack([level_limits, change_limits, np.full(count, np.inf)])
        averages = np.full((2, count), [[0.45], [0.2]])
        limits = StreamLimits(
            logits=np.array([-5, 2 + math.log(count)]),
            measured=~settings,
            sensors=np.vstack([1.1 / (1 + KNEE / wide), averages]),
            shares=np.full(count, 1 / count),
            whole=np.array([0.3, 0.3, 0.3, 0.1]),
            equations=np.stack([now, lasting]),
            gross=np.full(count, 8.0),
            gradual=np.full(count, 2.0),
            gains=np.full(2, _least_gain(old, gain[0], lagged)),
        )
    parts = {"equations": Equations, "transient": Transient}
    kept = {
        name: gathered(kind, old, f"{name}.")
        for name, kind in parts.items()
        if f"{name}.inflation" in old
    }
    parameters = Parameters(channels, level, frame_limits, lagged, limits, **kept)
    return parameters, {name: (GRAPHS / name).read_bytes() for name in (FRAME, STREAM)}


def _lagged(old: dict[str, Array], level: Level, repeats: Array, frames: int) -> Lagged:
    """The autoregression was on levels, which are departures from a baseline of zero."""

    def variance(step: str) -> Array:
        total: Array = np.square(old[f"timing.{step}.errors.loadings"]).sum(0)
        return total + old[f"timing.{step}.errors.variance"]

    name = "timing.regular"
    innovations = Precision.of(old[f"{name}.errors.variance"], old[f"{name}.errors.loadings"])
    count = len(level.spread)
    own = np.zeros((2, 4, count))
    own[1, 0] = old[f"{name}.own"] - 1
    basis = np.pad(old[f"{name}.into"], ((0, 0), (0, 1)))
    cross = np.zeros((4, basis.shape[1], count))
    cross[0, :-1] = old[f"{name}.out_of"]
    change = np.sqrt(variance("irregular"))
    given = old[f"{name}.errors.inflation"] / np.sqrt(innovations.own)
    # As for a random walk, but no further than the sensor's whole spread.
    departures = [np.minimum(change / np.sqrt(rate), np.maximum(change, 1)) for rate in RATES[:4]]
    misfits = [np.minimum(1.4 * given / level.spread / rate**0.25, 1.4) for rate in RATES[4:7]]
    scales = np.array([change, np.sqrt(variance("regular")), *departures, given, *misfits])
    longest = np.minimum(repeats / 2 + 1, BASELINE_FRAMES)
    zero = -old["mean"] / old["scale"]
    low = np.where((zero < 0) & (zero > -3), zero, -3)
    anchors = np.stack([zero.clip(-6, 6), low, np.full(count, 3)])
    repeating = np.stack([1 - 3 / longest.clip(3), longest])
    traits = describe(
        scales, np.full((3, count), 4), repeating, np.stack([0 * low, low - zero]), frames
    )
    return Lagged(
        innovations,
        own,
        basis,
        cross.reshape(-1, count),
        scales,
        level.spread,
        anchors,
        np.where(old["unlearned"], np.inf, longest),
        traits,
    )


def _least_gain(old: dict[str, Array], limit: float, lagged: Lagged) -> float:
    """A gain was measured in its own standard errors."""
    origin = old["mean"] / old["scale"]
    inflation, added = old["timing.regular.gain_variance"]
    error = math.sqrt(inflation / (lagged.innovations(origin) @ origin + 1e-30) + added)
    return error * max(limit, float(old.get("lasting_gain", 2 * limit)))


def older_history(
    history: bytes, manifest: GateManifest, names: Sequence[str], observer: Observer
) -> tuple[Clock, Array] | None:
    """It was a key, two numbers, and two states of numbered slots."""
    count = len(names)
    size = 10 + 9 * count + observer.limits.equations.shape[1]
    if len(history) != 8 * (3 + 2 * size):
        return None
    numbers = np.frombuffer(history)
    meaning = (manifest.layout.names or manifest.layout.shape, manifest.equation, size)
    if numbers[0] != zlib.crc32(repr((meaning, f"{observer.timing.step:.2g}")).encode()):
        return None
    state = numbers[3 : 3 + size]
    _, since, frame, latest, trusted = state[8 : 8 + 5 * count].reshape(5, count)
    repeats, began = state[-2 * (count + 1) :].reshape(2, -1)[:, :count]
    states = blank_state(names)
    (sensors,) = states["sensors"]
    kept = {"reading": frame, "latest": latest, "repeats": repeats, "changed": began}
    for name, values in (kept | {"absent": np.isnan(frame)}).items():
        sensors[name] = values
    clock = Clock(float(state[0]), int(state[1]), int(state[1]))
    factor, stepped, score = state[5:8]
    if factor > 0 and score > observer.timing.threshold:  # it made its suspects look faulty
        states["source"]["gain"] = factor, math.log(factor), stepped
        return clock, states
    spreads = observer.lagged.spread[:count] * observer.channels.unit
    frozen = observer.channels.frozen(latest, repeats)
    for index in np.flatnonzero(~np.isnan(since)).tolist():
        fault = Fault.FROZEN if frozen[index] else Fault.BIAS
        holds.note_suspects(sensors, {index: fault}, np.zeros(count, bool), since[index])
        error = latest[index] - trusted[index]
        if frozen[index]:
            holds.hold(sensors[index], 0, 0)
        elif observer.limits.gross[index] * spreads[index] < abs(error) < np.inf:
            holds.hold(sensors[index], error, spreads[index])
    return clock, states
