"""What an operator's action, or a new version of the model, does to a source's state."""

import math
from typing import Any

import numpy as np

from fieldgate.gate.observer import Observer
from fieldgate.gate.predictors.channels import Channels
from fieldgate.gate.predictors.lagged import BASELINES, Row, restart
from fieldgate.readers.numbers import Array
from fieldgate.streams import holds


def accept(channels: Channels, state: Any, chosen: Array, whole: bool) -> None:
    """A held sensor's error becomes its offset. The `whole` plant's baseline moves too."""
    sensors = state["sensors"]
    source = state["source"]
    memory = state["memory"]
    held = sensors["held"].copy()
    # A suspect that is not held has been entering the memory, and shows in its misfits.
    slight = memory[Row.FAST_MISFIT, : len(sensors)] * sensors["spread"] * (channels.periods == 0)
    errors = np.where(held, sensors["error"] * (sensors["size"] != 0), slight * (not whole))
    holds.accept(sensors, chosen, errors)
    sensors["repeats"][chosen] = 0
    if whole:
        source["former_gain"] = source["gain"]
        source["gain"]["size"] = 0
        state["former_baselines"] = memory[BASELINES]
        memory[Row.BASELINE] = memory[Row.FAST]
        memory[Row.NETWORK_BASELINE, : len(sensors)] += slight / channels.unit * ~held
        memory[Row.LAST_MISFIT : Row.NETWORK_BASELINE] = 0
    _settle(channels, state, chosen, ~held & (errors != 0))


def undo(channels: Channels, state: Any, chosen: Array, whole: bool) -> None:
    sensors = state["sensors"]
    offsets = sensors["offset"].copy()
    holds.undo(sensors, chosen)
    if whole:
        state["source"]["gain"] = state["source"]["former_gain"]
        state["memory"][BASELINES] = state["former_baselines"]
    _settle(channels, state, chosen, ~sensors["held"] & (sensors["offset"] != offsets))


def _settle(channels: Channels, state: Any, chosen: Array, shifted: Array) -> None:
    """The memory of a `shifted` sensor holds readings with another offset."""
    memory = state["memory"]
    moved = channels.by_channel(chosen & shifted)
    restart(memory, _latest(channels, state), moved)
    state["aside"] |= moved
    settling = channels.by_channel(chosen)
    memory[Row.BIAS, settling] = 0
    memory[Row.ACTIVITY, settling] = memory[[Row.NOISE, Row.ACTIVITY]].max(0)[settling]
    state["hidden"][settling] = 0
    state["cell"][settling] = 0
    state["balances"] = 0
    state["alarmed"] = 0


def _latest(channels: Channels, state: Any) -> Array:
    sensors = state["sensors"]
    readings = np.where(channels.counters, np.nan, sensors["latest"])
    return channels.encode(readings / state["source"]["gain"]["factor"] - sensors["offset"])


def resume(observer: Observer, state: Any) -> None:
    """An offset goes if the model has since been trained on the readings as they now are."""
    sensors = state["sensors"]
    channels = observer.channels
    baseline = np.nan_to_num(channels.encode(sensors["baseline"].copy()))
    errors = observer.level.precision.errors(baseline)[: len(sensors)] * channels.unit
    learned = np.abs(errors + sensors["offset"]) < np.abs(errors)
    sensors["baseline"] += sensors["offset"] * learned
    sensors["offset"] *= ~learned
    state["memory"][Row.BASELINE] = np.nan_to_num(channels.encode(sensors["baseline"].copy()))
    state["former_baselines"] = state["memory"][BASELINES]
    restart(state["memory"], _latest(channels, state))
    state["skipped"] = math.inf
    state["source"]["unsettled"] = True
