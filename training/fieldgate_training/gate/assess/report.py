"""A gate's training report."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from fieldgate.gate.manifest import GateManifest
from fieldgate.reports.document import Section, render
from fieldgate_training.gate.assess.evaluation import Evaluation

MANY_REFUSED = 0.25
SHOWN_FAULTS = ("gaussian 0.1", "spike 0.3", "offset 0.1", "dead")
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00")  # Okabe and Ito's


def summary(manifest: GateManifest) -> list[str]:
    held, calibration = manifest.held_out, manifest.calibration
    assert held is not None
    accuracy = (
        "" if held.accuracy is None else f", {held.accuracy:.2%} of them with the right label"
    )
    lines = [
        f"Of {held.fields} held-out clean fields, {held.stopped_at_stage_1:.1%} were stopped at "
        f"stage 1 (calibrated for {calibration.false_alarm:.2%}), and {held.accepted:.1%} were "
        f"accepted{accuracy}."
    ]
    if (bound := calibration.error_bound) is not None:
        short = calibration.max_error is not None and bound > calibration.max_error
        lines.append(
            f"Calibration bounds the error among accepted fields by {bound:.3%} (95% confidence)"
            + (f"; it had too few to show {calibration.max_error:.3%}." if short else ".")
        )
    elif manifest.labels:
        lines.append("The data has no labels, so the classifier's error rate is unknown.")
    if calibration.uncertainty_rate > MANY_REFUSED:
        lines.append(
            f"To keep errors out, stage 2 refuses {calibration.uncertainty_rate:.0%} of clean "
            "fields. Even a few wrong labels force that, as do classes that look alike: check "
            "the labels, add fields, or raise decision.max_error above the share of wrong labels."
        )
    return lines


def report(manifest: GateManifest, evaluation: Evaluation, findings: Sequence[str]) -> str:
    dropped = ", ".join(map(str, manifest.calibration.dropped)) or "none"
    sections = [
        Section("Summary", [*summary(manifest), *findings]),
        Section(
            "Physics scores",
            ["Held-out fields, clean and with faults. Those right of the threshold are rejected."],
            figure=_scores(manifest, evaluation),
        ),
        _risk_coverage(manifest, evaluation),
        Section(
            "Faults, caught and missed",
            [
                "Each fault is added to held-out clean fields. Sizes are in standard deviations of "
                "the data; salt and pepper gives the share of sensors hit. A missed field was "
                "accepted."
            ],
            [
                ("Fault", "Fields", "Rejected", "As a physics violation", "Missed", "Wrong label"),
                *(
                    (
                        name,
                        str(fault.fields),
                        f"{1 - fault.accepted:.1%}",
                        f"{fault.violations:.1%}",
                        f"{fault.accepted:.1%}",
                        "no labels" if fault.wrong is None else f"{fault.wrong:.1%}",
                    )
                    for name, fault in evaluation.faults.items()
                ),
            ],
        ),
        Section("Fields dropped as faulty", [f"By position in the file, from 0: {dropped}."]),
    ]
    return render(f"{manifest.name} {manifest.version}", sections)


def _scores(manifest: GateManifest, evaluation: Evaluation) -> Figure:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    axes = figure.subplots()
    sets = {"clean": evaluation.clean} | {name: evaluation.faults[name] for name in SHOWN_FAULTS}
    edge = 6 * max(manifest.thresholds.physics, 1)
    for (name, outcome), colour in zip(sets.items(), COLOURS, strict=True):
        scores = np.fmin(outcome.scores, edge)
        shares = np.full(len(scores), 1 / len(scores))
        style = (
            {"histtype": "stepfilled", "alpha": 0.5} if name == "clean" else {"histtype": "step"}
        )
        axes.hist(scores, 60, range=(0, edge), weights=shares, label=name, color=colour, **style)
    axes.axvline(manifest.thresholds.physics, color="black", linestyle="--", label="threshold")
    axes.set(xlabel="physics score (the last bin holds all beyond)", ylabel="share of fields")
    figure.legend(loc="outside right upper")
    return figure


def _risk_coverage(manifest: GateManifest, evaluation: Evaluation) -> Section:
    title, judged = "Risk and coverage", evaluation.judged
    if evaluation.wrong is None or not np.isfinite(judged.entropy).any():
        return Section(title, ["There is no curve: no labelled test field reached stage 2."])
    order = np.argsort(judged.entropy)[: np.isfinite(judged.entropy).sum()]
    counts = np.arange(1, len(order) + 1)
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    curve, spread = figure.subplots(1, 2)
    curve.plot(
        100 * counts / len(judged.entropy),
        100 * evaluation.wrong[order].cumsum() / counts,
        color=COLOURS[0],
    )
    curve.axvline(100 * evaluation.clean.accepted, color="black", linestyle="--")
    curve.set(xlabel="fields accepted (%)", ylabel="wrong among them (%)")
    parts = [judged.entropy[order][evaluation.wrong[order] == wrong] for wrong in (False, True)]
    spread.hist(parts, 30, log=True, color=COLOURS[:2], label=["right", "wrong"])
    spread.axvline(
        manifest.thresholds.entropy or 0, color="black", linestyle="--", label="threshold"
    )
    spread.set(xlabel="entropy (nats)", ylabel="fields")
    spread.legend()
    text = "Clean held-out fields that passed stage 1, admitted in order of entropy."
    return Section(title, [text], figure=figure)
