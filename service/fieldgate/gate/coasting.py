"""A settled source's quiet frames, one after another, with little but the graph's own cost.

This leaves the state and the scores that the tracker would, and stops where the tracker must look.
"""

import numpy as np

from fieldgate.gate.observer import Observer, Taken
from fieldgate.gate.predictors.lagged import REGULAR, Circumstances
from fieldgate.gate.tracker import DRIFT_CHECKS
from fieldgate.readers.numbers import Array
from fieldgate.streams.order import Ticks, leading


def coast(observer: Observer, states: Array, ticks: Ticks, frames: Array) -> list[float]:
    """The scores of as many of the first frames as are quiet."""
    (sensors,) = states["sensors"]
    channels = observer.channels
    # The baseline's rate changes with the age's length in bits, and drift is checked at intervals.
    most = min((1 << ticks.age.bit_length()) - ticks.age, ~ticks.age % DRIFT_CHECKS)
    regular = (ticks.steps >= REGULAR[0]) & (ticks.steps <= REGULAR[1])
    frames = frames[: min(most, leading(regular & channels.possible(frames).all(1)))]
    if len(frames) < 2:
        return []
    steps = ticks.steps[: len(frames)]
    earlier = np.vstack([sensors["latest"], frames[:-1]])
    numbers = np.arange(1, len(frames) + 1)[:, None]
    changed = np.maximum.accumulate(numbers * (frames != earlier))
    repeats = np.where(changed, numbers - changed, numbers + sensors["repeats"])
    quantities = channels.rates(frames, earlier, steps[:, None])
    quiet = leading(~np.any(np.isnan(quantities) | channels.frozen(quantities, repeats), axis=1))

    taken = Taken(frames, quantities, earlier, np.isnan(earlier), steps.tolist(), [], True)
    quiet = min(quiet, leading(~observer.has_stepped(taken)))
    imbalances = observer.imbalances(states, taken, None)
    inputs = observer.inputs(channels.encode(quantities), repeats, imbalances)
    none = bytes(len(channels.scale))
    feeds = observer.feeds(states, inputs[:1].copy(), [Circumstances.of(none, none, 1, ticks.age)])
    carried = [feeds[name].copy() for name in ("memory", "hidden", "cell")]
    feeds["memory"], feeds["hidden"], feeds["cell"] = carried
    balances = states["balances"]
    scores = []
    runs = observer.graph.repeated(feeds)
    for row in range(quiet):
        feeds["inputs"][0] = inputs[row]
        *after, _, found = next(runs)
        averages = balances
        if imbalances:
            averages, found = observer.with_equations(balances, imbalances.misfit[row, None], found)
        score = float(found.max())
        if not score <= observer.timing.threshold:
            break
        scores.append(score)
        balances = averages
        for kept, new in zip(carried, after, strict=True):
            kept[...] = new

    if scores:
        last = len(scores) - 1
        states["memory"], states["hidden"], states["cell"] = carried
        states["balances"] = balances
        sensors["reading"] = frames[last]
        sensors["latest"] = frames[last]
        sensors["repeats"] = repeats[last]
        np.copyto(sensors["changed"], ticks.times[changed[last] - 1], where=changed[last] > 0)
    return scores
