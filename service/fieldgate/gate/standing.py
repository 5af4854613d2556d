"""How a frame begins and ends standing faults. Each step gives the case as it then is."""

import math

import numpy as np

from fieldgate.gate.case import ALWAYS_GROSS, WILD, Case
from fieldgate.gate.checks import gain
from fieldgate.gate.checks.blame import CLEAR, blamed
from fieldgate.gate.predictors.lagged import KNEE, Row, restart
from fieldgate.readers.numbers import Array
from fieldgate.streams import holds

MOST_HELD = 64
GROSS_DRIFT = 3.0  # times the error that is gross in a jump, up to the next
LARGEST_DRIFT = 5.0  # standard deviations


def follow_gain(case: Case, time: float) -> Case:
    """The frames after a step in every gain agree with each other, so the step is remembered."""
    standing = case.state["source"]["gain"]
    memory = case.state["memory"]
    scaled, innovations, expected = _against_forecast(case)
    if standing["size"]:
        most = 2 * math.exp(abs(standing["size"])) * np.abs(expected)  # a spike is no step back
        change = _common_change(case, innovations.clip(-most, most), expected)
        left = 1 + change / standing["size"]  # as a share of the step
        # After many lost frames, the plant's own change could pass for the step back.
        doubt = case.observer.limits.gains[1] * (case.steps**0.5 - 1)
        stepped_back = abs(left) <= holds.RELEASE and doubt < abs(standing["size"])
        if not (stepped_back or _is_plausible(case, scaled, left < 0.5)):
            return case
        standing["factor"] /= math.exp(standing["size"])
        standing["size"] = 0
        memory[[Row.BIAS, Row.ERROR]] = 0
        memory[Row.NOISE] = memory[Row.ACTIVITY]
        case.state["hidden"] = case.state["cell"] = 0
        return case.again(outage=True)
    limits = case.observer.limits.gains * max(case.steps, 1) ** 0.5
    for metric, limit in zip(gain.metrics(case.observer.lagged), limits.tolist(), strict=True):
        factor = gain.step_factor(metric, innovations, expected, limit)
        if factor != 1:
            standing["factor"] *= factor
            standing["size"] = math.log(factor)
            standing["since"] = time
            return case.again()
    return case


def strays(case: Case) -> bool:
    """Whether the frame has stepped further. If remembered, its end would pass for the gain's."""
    limit = case.observer.limits.gains[1] * max(case.steps, 1) ** 0.5
    return bool(abs(_common_change(case, *_against_forecast(case)[1:])) > limit)


def _against_forecast(case: Case) -> tuple[Array, Array, Array]:
    """The channels that a gain scales, their innovations, and their forecasts from zero."""
    channels = case.channels
    forecast = case.state["memory"][Row.FORECAST]
    scaled = np.zeros(len(channels.scale), bool)
    unscaled = case.aside | channels.settings | channels.unlearned | (channels.periods != 0)
    scaled[: len(case.sensors)] = ~unscaled
    expected = (forecast + channels.mean / channels.scale) * scaled
    return scaled, np.where(scaled, case.sight.values[0] - forecast, 0), expected


def _common_change(case: Case, innovations: Array, expected: Array) -> float:
    """The logarithm of the factor from the forecast to the frame."""
    metric = gain.metrics(case.observer.lagged)[1]
    change = float(gain.common_change(metric, innovations, expected))
    return math.log(max(1 + change, gain.LEAST_FACTOR))


def _is_plausible(case: Case, scaled: Array, halfway_back: bool) -> bool:
    """Whether the frame is plausible as it came, and is not with the step divided out.

    A grid's saturation is no pure gain. It has ended if the frame before it was implausible.
    """
    channels = case.channels
    memory = case.state["memory"]
    origin = channels.mean / channels.scale
    factor = math.exp(case.state["source"]["gain"]["size"])

    def misfit(values: Array, times: float, others: Array | float = np.nan) -> float:
        frame = np.where(scaled, (values + origin) * times - origin, others)
        return float(np.square(_misfits(case, frame)).mean())

    divided = np.where(case.sight.aside[0], np.nan, case.sight.values[0])
    as_it_came = misfit(divided, factor, divided)
    if not as_it_came < 4:
        return False
    if halfway_back and case.observer.is_grid and 4 * as_it_came < misfit(memory[Row.LAST], factor):
        return True
    # Dividing magnifies the noise, even where any gain is plausible.
    return 4 * as_it_came < misfit(divided, 1, divided) * min(factor, 1) ** 2


def _misfits(case: Case, values: Array) -> Array:
    """Of each channel given the others, in its usual spreads. NaN is a gap."""
    precision = case.observer.level.precision
    departures = precision.filled(values - case.state["memory"][Row.BASELINE])
    misfits: Array = precision.errors(departures) / case.observer.lagged.spread
    return misfits


def review_holds(case: Case, frozen: Array) -> Case:
    sensors = case.sensors
    reviewed = sensors["held"] & ~np.isnan(case.quantities) & ~sensors["muted"] & ~frozen
    if not reviewed.any():
        return case
    errors, spreads = case.reconciled(case.level, sensors["held"])
    changes = case.channels.difference(case.taken.readings[0], case.taken.earlier[0])
    limits = case.gross(spreads)
    together = np.count_nonzero(reviewed) > 1 and _agree(case, reviewed)
    ended = False
    for index in np.flatnonzero(reviewed).tolist():
        sensor = sensors[index]
        estimate = holds.Estimate(errors[index], spreads[index], limits[index], changes[index])
        thawed = holds.FAULTS[sensor["fault"]] in holds.STILL and not sensor["repeats"]
        counts = case.channels.counters[index] and abs(errors[index]) < limits[index]
        # One that was frozen is judged afresh, and a counter's error is one of its rate.
        if thawed and abs(errors[index]) > ALWAYS_GROSS * case.channels.unit[index]:
            holds.hold(sensor, errors[index], spreads[index])
        elif not sensor["size"] or thawed or counts:
            holds.release(sensor)
        elif together:
            _acquit(case, index)
        else:
            holds.review(sensor, estimate)
        if not sensor["held"]:
            ended = True
            # The network has not seen the sensor since its fault began.
            case.state["hidden"][case.channels.sensors == index] = 0
            case.state["cell"][case.channels.sensors == index] = 0
    return case.again() if ended else case


def _agree(case: Case, held: Array) -> bool:
    """Whether the held sensors bear each other out, as they do when the plant itself has moved."""
    gaps = case.sight.aside[0] & ~case.channels.by_channel(held)
    return bool(np.abs(_misfits(case, np.where(gaps, np.nan, case.sight.values[0]))).max() < CLEAR)


def _acquit(case: Case, index: int) -> None:
    """Its memory has followed an estimate that was wrong."""
    holds.clear(case.sensors[index])
    restart(case.state["memory"], case.sight.values[0], case.channels.sensors == index)


def begin_holds(case: Case, frozen: Array, threshold: float) -> Case:
    """Gross errors are kept out of the memory, and so hide no other fault."""
    sensors = case.sensors
    room = MOST_HELD - np.count_nonzero(sensors["held"])
    # A bias that stood before the freeze may still be there after it.
    mistaken = (sensors["size"] != 0) & (sensors["since"] >= sensors["changed"])
    stuck = np.flatnonzero(frozen & (~sensors["held"] | mistaken))[:room]
    if len(stuck):
        for index in stuck:
            holds.hold(sensors[index], 0, 0)
        # Until a freeze is sure, its neighbours may be blamed for it.
        later = sensors["since"] > sensors["changed"][stuck].min()
        for index in np.flatnonzero(sensors["held"] & (sensors["size"] != 0) & later).tolist():
            _acquit(case, index)
        case = case.again()
    for _ in range(room - len(stuck)):
        if not _hold_worst(case, threshold):
            break
        case = case.again()
    return case


def _hold_worst(case: Case, threshold: float) -> bool:
    sensors = case.sensors
    gradual = case.channels.by_sensor(case.observer.limits.gradual)
    is_flagged = case.scores.network.max() > threshold
    for sensor, ties, equation in blamed(case, threshold)[:4]:
        estimates = case.level
        # With no past, the network may take a wild misfit for an upset of the whole plant.
        is_wild = sensor == case.wildest and (is_flagged or not case.has_past)
        by_equation = equation is not None and _shows_level(case, sensor, equation)
        if by_equation:
            estimates = case.reconciled(estimates, np.arange(len(sensors)) == sensor)
        elif case.scores.network[sensor] <= threshold and not is_wild:
            continue
        limit = case.gross(estimates.spreads)[sensor]
        if not by_equation and case.suddenly()[sensor] < limit / 2:
            limit *= gradual[sensor]
        if abs(estimates.errors[sensor]) > limit:
            holds.hold(sensors[sensor], estimates.errors[sensor], estimates.spreads[sensor])
            sensors["tie"][sensor] = 1 + ties[0] if ties else 0
            return True

    errors, spreads = case.level
    sizes = np.where(case.aside, 0, np.abs(errors)) / case.channels.unit
    sizes[case.channels.unlearned] = 0
    watched = np.flatnonzero((sensors["size"] != 0) & ~case.aside).tolist()
    returned = [k for k in watched if holds.relapses(sensors[k], errors[k])]
    # An outage hides the jump by which the network would know a gross fault.
    wild = ALWAYS_GROSS if case.follows_outage else WILD
    misfits = np.where(sizes > wild, case.misfits, 0)
    if misfits.max() > KNEE:
        returned.append(int(misfits.argmax()))
    for sensor in returned[:1]:
        holds.hold(sensors[sensor], errors[sensor], spreads[sensor])
    return bool(returned)


def _shows_level(case: Case, sensor: int, equation: int) -> bool:
    """An equation that holds only a sensor's rate could never show the end of its fault."""
    assert case.sight.imbalances
    _, now, last = case.sight.imbalances
    slope = now[0, sensor, equation]
    return bool(abs(slope + last[0, sensor, equation]) >= abs(slope) / 2)


def check_drift(case: Case) -> Case:
    """The baseline follows a slow drift. It is reported, and once it is gross it is held."""
    channels = case.channels
    state = case.state
    precision = case.observer.level.precision
    baseline = state["memory"][Row.BASELINE]
    case.sensors["baseline"] = channels.decode(baseline.astype(np.float64))
    count = len(case.sensors)
    drifts = precision.errors(baseline)[:count]
    unmoved = case.aside | channels.settings | (channels.periods > 0)
    sensor = int(np.where(unmoved, 0, np.abs(drifts) * np.sqrt(precision.own[:count])).argmax())
    spread = case.observer.lagged.spread[sensor]
    gross = min(case.observer.limits.gross[sensor] * spread, ALWAYS_GROSS)
    size = abs(drifts[sensor]) * ~unmoved[sensor] / case.observer.limits.gradual[sensor]
    state["drifting"] = (1 + sensor) * (size > gross)
    state["drift"] = drifts[sensor] * channels.unit[sensor]
    if size <= min(GROSS_DRIFT * gross, LARGEST_DRIFT):
        return case
    state["memory"][: Row.LAST_MISFIT, sensor] -= drifts[sensor]
    state["drifting"] = 0
    holds.hold(case.sensors[sensor], state["drift"], spread * channels.unit[sensor])
    return case.again()
