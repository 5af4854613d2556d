"""What the reports of a gate say from its manifest alone, and the report of `calibrate`."""

from collections.abc import Mapping
from itertools import takewhile

import numpy as np

from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.rule import Floats
from fieldgate.reports.document import Section, render
from fieldgate.reports.faults import MISCALIBRATIONS, Trial, by_kind

CAUGHT = 0.95  # the share of rejections from which a fault counts as caught
MOST_LISTED = 30


def share(value: float) -> str:
    """A percentage that is 0% or 100% only where that is exact."""
    if 0 < value < 0.001:
        return f"{100 * value:.1g}%"
    if 0.999 < value < 1:
        return "over 99.9%"
    return f"{100 * value:.1f}".removesuffix(".0") + "%"


def caught_from(trials: list[Trial], rejected: Mapping[str, float]) -> Trial | None:
    """The smallest of one kind's trials such that it and all larger ones are caught."""
    caught = list(takewhile(lambda trial: rejected[trial.name] >= CAUGHT, reversed(trials)))
    return caught[-1] if caught else None


def catches(manifest: GateManifest, rejected: Mapping[str, float], lead: str) -> Section:
    rows = []
    for kind, trials in by_kind(rejected, manifest).items():
        least = caught_from(trials, rejected)
        missed = trials[: trials.index(least)] if least else trials
        if least:
            caught = f"from {least.size}" if least.size else "yes"
        else:
            caught = f"at best in {share(max(rejected[each.name] for each in trials))} of frames"
        passes = "–"
        if missed:
            passes = share(1 - rejected[missed[-1].name])
            passes += f" at {missed[-1].size}" if missed[-1].size else ""
        rows.append((kind.title + kind.when, caught, passes, kind.meaning))
    text = (
        f"A fault counts as caught from the size at which at least {CAUGHT:.0%} of the frames with "
        "it are rejected. The third column gives the share that passes at the largest size that "
        f"is not caught. {_unit_of_size(manifest)}"
    )
    header = ("Fault", "Caught", "Passes", "What it is")
    return Section("What it catches", [lead, text], [header, *rows])


def wrong_labels(manifest: GateManifest, wrong: Mapping[str, float]) -> list[str]:
    """What each kind of miscalibration does at its worst, from each fault's wrong labels."""
    worst = [
        max(trials, key=lambda each: wrong[each.name])
        for kind, trials in by_kind(wrong, manifest).items()
        if kind in MISCALIBRATIONS.values()
    ]
    worst.sort(key=lambda each: -wrong[each.name])
    parts = [f"{share(wrong[each.name])} under {each.phrase}" for each in worst if wrong[each.name]]
    lead = "Miscalibrated sensors can pass for sound ones. Frames that then get a wrong label:"
    return [f"{lead} {'; '.join(parts)}."] if parts else []


def model(manifest: GateManifest) -> Section:
    thresholds = manifest.thresholds
    rows = [("Name and version", f"{manifest.name} {manifest.version}")]
    rows.append(("A frame", _frame(manifest)))
    equations = (manifest.equation or "none; the gate learns from the frames alone").splitlines()
    rows += [("Equation", equation) for equation in equations]
    rows += [("Condition", condition) for condition in manifest.conditions]
    if manifest.coefficients:
        rows.append(("Inferred with explain", listed(manifest.coefficients)))
    if manifest.range:
        rows.append(("Possible readings", "{:g} to {:g}".format(*manifest.range)))
    text = [
        "A gate judges frames. A frame is one reading from each sensor.",
        "Stage 1 checks the readings. It gives each frame a physics score, which grows with the "
        "frame's distance from clean frames and from any equation. A frame that scores over "
        f'{thresholds.physics:.3g} is rejected: as a "physics violation" if its readings look '
        'faulty, and as "model uncertainty" if they only look unfamiliar.',
    ]
    if manifest.time:
        text.append(
            "In a stream, stage 1 also compares each frame with those before it, which shows "
            f"sensors that are frozen, jump or drift. Its limit is {manifest.time.threshold:.3g}."
        )
    if manifest.labels:
        of = f" of {manifest.label_name}" if manifest.label_name else ""
        rows.append((f"Labels{of}", listed(manifest.labels)))
        text.append(
            "Stage 2 labels the frames that pass. Its entropy measures its doubt: 0 where one "
            f"label is certain, and {np.log(len(manifest.labels)):.2g} where all are equally "
            f"likely. A frame with an entropy over {thresholds.entropy or 0:.3g}, or whose "
            f"likeliest label has a chance under {share(thresholds.probability)}, gets no label. "
            'It is rejected as "model uncertainty".'
        )
    else:
        text.append("This gate has no labels, so a frame that passes stage 1 is accepted.")
    return Section("What this model is", text, [("Property", "Value"), *rows])


def left_out(manifest: GateManifest) -> str:
    positions = manifest.calibration.dropped
    if not positions:
        return "No frame of the file was so far from the others that it had to be left out."
    return (
        f"Frames of the file that looked faulty, and were left out: {len(positions)}. Their "
        f"positions, counted from 0: {listed(list(map(str, positions)))}."
    )


def dropped(manifest: GateManifest) -> Section:
    text = [left_out(manifest)]
    if len(manifest.calibration.dropped) > MOST_LISTED:
        text.append("manifest.json lists them all.")
    return Section("Frames left out", text)


def calibration_report(old: GateManifest, new: GateManifest, scores: Floats) -> str:
    """`scores` are those of the frames in the file from which the new threshold was set."""
    before = old.thresholds.physics
    after = new.thresholds.physics
    text = [
        f"This is {old.name} {old.version} with a new threshold for stage 1, set from "
        f"{new.calibration.fields} clean frames. Nothing was trained again.",
        f"It should now stop about {share(new.calibration.false_alarm)} of clean frames like "
        "these. That is its rate of false alarms.",
    ]
    if old.calibration.error_bound is not None and new.calibration.error_bound is None:
        text.append(
            "The threshold rose so far that the bound on wrong labels no longer holds: frames "
            "will pass that are unlike those on which the classifier was tested."
        )
    table = [
        ("", "Before", "Now"),
        ("Threshold of the physics score", f"{before:.4g}", f"{after:.4g}"),
        ("False alarms aimed at", *(share(m.calibration.false_alarm) for m in (old, new))),
        (
            "Stopped in this file",
            *(share(1 - float(np.mean(scores <= t))) for t in (before, after)),
        ),
        (
            "Median score of clean frames",
            *(f"{m.calibration.score_median:.3g}" for m in (old, new)),
        ),
    ]
    higher = after > before
    if old.time and new.time:
        streamed = old.time.threshold, new.time.threshold
        table.append(("Threshold in a stream", *(f"{each:.4g}" for each in streamed)))
        higher |= streamed[1] > streamed[0]
    sections = [Section("What changed", text, table)]
    if old.held_out:
        effect = "The new threshold is no higher, so the gate catches at least as much."
        if higher:
            effect = "The new threshold is higher, so the gate may now miss more than this."
        lead = f"These figures were measured at training, with the old threshold. {effect}"
        wrong = wrong_labels(new, old.held_out.faults_mislabelled)
        sections.append(catches(new, old.held_out.faults_rejected, " ".join([lead, *wrong])))
    else:
        sections.append(Section("What it catches", ["See the report that training wrote."]))
    return render(f"The gate {new.name}, calibrated again", [*sections, model(new), dropped(new)])


def _frame(manifest: GateManifest) -> str:
    grid = manifest.grid
    if grid is None:
        names = manifest.layout.names or []
        return f"{len(names)} named sensors: {listed(names)}"
    units = zip(grid.components, manifest.channel_units, strict=True)
    components = [f"{name} in {unit}" if unit else name for name, unit in units]
    return f"{grid.rows} × {grid.cols} sensors of {listed(components)}"


def _unit_of_size(manifest: GateManifest) -> str:
    if len(manifest.spread) > 1:
        return "SD is the standard deviation of the clean readings that the fault is added to."
    spread = f"{manifest.spread[0]:.3g} {manifest.channel_units[0] or ''}".strip()
    return f"SD is the standard deviation of the clean readings, which is {spread}."


def listed(names: list[str], separator: str = ", ") -> str:
    more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return separator.join(names[:MOST_LISTED]) + more
