"""What training tells its user of a table: what it left out, and what it made of each sensor."""

from collections.abc import Iterator

import numpy as np

from fieldgate.readers.names import listing
from fieldgate_training.gate.named.data import SensorData
from fieldgate_training.gate.physics.balances import BalanceModel
from fieldgate_training.gate.sensors.fit import Fit, Task
from fieldgate_training.gate.sensors.screening import Screened

ODD_FOLD = 3.0  # times the usual fold's median distance: that part of the file is another regime
WANDERS = 3.0  # times the error that is gross in a jump, for one that came gradually
MOST_LINES = 5


def findings_of(
    data: SensorData, screened: Screened, task: Task, fit: Fit, balances: BalanceModel | None
) -> list[str]:
    names = data.sensors.names
    lines = [
        f"Trained on {len(data.recording):,} frames of {len(names)} sensors: {listing(names)}."
    ]
    lines += _left_out(names, screened)
    lines += _kinds(data, task, fit)
    lines += _odd_parts(data, task, fit)
    if balances:
        for text, share in zip(balances.texts, balances.imbalances, strict=True):
            lines.append(f"{text} holds to {share:.2%} of its largest term.")
        for name, (value, error) in balances.estimates.items():
            lines.append(f"{name} = {value:.6g} ± {error:.2g}")
    if data.recording.times is None:
        lines.append("With no data.time, frames are judged one at a time, and never as a stream.")
    return lines


def _left_out(names: list[str], screened: Screened) -> Iterator[str]:
    for sensor, value in screened.error_values[:MOST_LINES]:
        yield (
            f"{names[sensor]!r} often reads {value:.9g}, far from the rest. That was left out as "
            "an error value."
        )
    if screened.frozen_frames:
        yield f"{screened.frozen_frames:,} frames were left out, because the whole feed was frozen."
    if screened.faulty.any():
        faulty = listing([names[sensor] for sensor in np.flatnonzero(screened.faulty)])
        yield f"{screened.faulty.sum():,} readings looked faulty, and count as gaps, in {faulty}."


def _kinds(data: SensorData, task: Task, fit: Fit) -> Iterator[str]:
    names = np.array(data.sensors.names)
    channels = fit.channels
    for chosen, text in (
        (
            channels.unlearned,
            "These are constant or have too few readings, so only their range is judged:",
        ),
        (channels.periods > 0, "These are angles, which wrap:"),
        (channels.counters, "These are counters, so they are judged by their rate:"),
        (
            fit.gradual > WANDERS,
            "These wander, so they are judged by their changes, not their level:",
        ),
        (
            fit.nonlinear,
            "These depend on the others nonlinearly, so a small network estimates them:",
        ),
    ):
        if chosen.any():
            yield f"{text} {listing(names[chosen].tolist())}."
    carried = np.flatnonzero(channels.carried)
    for sensor in carried[:MOST_LINES]:
        deadband = task.kinds[sensor].deadband
        how = f"on a change of {deadband:.3g} or more" if deadband else "less often than the others"
        limit = channels.most_repeats[0, sensor]
        patience = f", for up to {limit:.0f} frames" if np.isfinite(limit) else ""
        yield f"{data.sensors.names[sensor]!r} is sent {how}, so its last reading holds{patience}."
    if len(carried) > MOST_LINES:
        yield f"The last readings of {listing(names[carried[MOST_LINES:]].tolist())} hold too."


def _odd_parts(data: SensorData, task: Task, fit: Fit) -> Iterator[str]:
    folds = np.unique(task.folds)
    medians = np.array([np.median(fit.distances[task.folds == fold]) for fold in folds])
    for fold in folds[medians > ODD_FOLD * np.median(medians)]:
        rows = data.recording.positions[task.folds == fold]
        yield (
            f"Warning: the frames from {data.columns.place(rows.min())} to "
            f"{data.columns.place(rows.max())} are unlike the rest, and were learned as normal. "
            "If they hold a fault, remove them. If a sensor was recalibrated, say so in data.log."
        )
