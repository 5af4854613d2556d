"""A gate's training report, and its summary for the terminal."""

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.figure import Figure

from fieldgate.gate.manifest import GateManifest
from fieldgate.reports.document import Section, render
from fieldgate.reports.faults import Trial, by_kind, trial
from fieldgate.reports.gate import CAUGHT, catches, caught_from, dropped, model, share, wrong_labels
from fieldgate_training.gate.evaluation import Evaluation, Outcome

MANY_REFUSED = 0.25
MISSES_SHOWN = 5
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00")  # Okabe and Ito's


def summary(manifest: GateManifest, evaluation: Evaluation) -> list[str]:
    """The gate's worst misses, its false alarms, what it catches, and its wrong labels."""
    harmful = {name: _harm(fault, evaluation) for name, fault in evaluation.faults.items()}
    return [
        _worst_miss(manifest, evaluation),
        *wrong_labels(manifest, harmful),
        _false_alarms(manifest, evaluation),
        *_caught(manifest, evaluation),
        *_wrong_labels(manifest, evaluation),
    ]


def report(manifest: GateManifest, evaluation: Evaluation, findings: Sequence[str]) -> str:
    fewest = _fewest_tried(evaluation)
    tried = f"Each fault was tried at least {fewest} times, on frames that training never saw."
    sections = [
        Section("In short", summary(manifest, evaluation)),
        _misses(manifest, evaluation),
        catches(manifest, _rejected(evaluation), tried),
        model(manifest),
        Section("What training found", findings),
        _scores(manifest, evaluation),
        *([_risk_coverage(manifest, evaluation)] if manifest.labels else []),
        Section(
            "Every fault that was tried", table=_table(manifest, evaluation, evaluation.faults)
        ),
        *([dropped(manifest)] if manifest.grid else []),  # a table's are among the findings
    ]
    return render(f"The gate {manifest.name}", sections)


def _fewest_tried(evaluation: Evaluation) -> int:
    return min((fault.fields for fault in evaluation.faults.values()), default=0)


def _rejected(evaluation: Evaluation) -> dict[str, float]:
    return {name: 1 - fault.accepted for name, fault in evaluation.faults.items()}


def _false_alarms(manifest: GateManifest, evaluation: Evaluation) -> str:
    clean = evaluation.clean
    line = (
        f"False alarms: of {clean.fields} clean frames that training never saw, the check of the "
        f"readings stopped {share(clean.stopped_at_stage_1)} (the aim is "
        f"{share(manifest.calibration.false_alarm)})"
    )
    if manifest.labels:
        unsure = round((1 - clean.accepted - clean.stopped_at_stage_1) * clean.fields)
        line += f", and the classifier was unsure of another {share(unsure / clean.fields)}"
    return f"{line}. So {share(clean.accepted)} were accepted."


def _caught(manifest: GateManifest, evaluation: Evaluation) -> list[str]:
    rejected = _rejected(evaluation)
    least = {k: caught_from(trials, rejected) for k, trials in by_kind(rejected, manifest).items()}
    caught = [
        kind.title.lower() + (f" from {smallest.size}" if smallest.size else "") + kind.when
        for kind, smallest in least.items()
        if smallest
    ]
    rarely = [kind.title.lower() for kind, smallest in least.items() if not smallest]
    lines = [f"Caught in at least {CAUGHT:.0%} of frames: {'; '.join(caught) or 'no fault'}."]
    if any("SD" in size for size in caught):
        lines[0] += " SD is the standard deviation of the clean readings."
    fewest = _fewest_tried(evaluation)
    if 0 < fewest < round(1 / (1 - CAUGHT)):
        lines[0] += f" Some faults were tried only {fewest} times, so this is a rough guide."
    return lines + [f"Caught less often than that: {'; '.join(rarely)}."] * bool(rarely)


def _harm(fault: Outcome, evaluation: Evaluation) -> float:
    """A fault's share of wrong labels, unless clean frames get about as many."""
    added = (fault.wrong or 0) - (evaluation.clean.wrong or 0)
    return (fault.wrong or 0) if added * fault.fields > 1 else 0


def _worst_first(manifest: GateManifest, evaluation: Evaluation) -> list[Trial]:
    """The faults that do harm: by the wrong labels that they cause, and then by their size."""

    def rank(each: Trial) -> tuple[float, float, float]:
        fault = evaluation.faults[each.name]
        size = each.amplitude if fault.error is None else fault.error
        return _harm(fault, evaluation), size, fault.accepted

    trials = [trial(name, manifest) for name in evaluation.faults]
    missed = [t for t in trials if rank(t)[0] or evaluation.faults[t.name].accepted > 1 - CAUGHT]
    return sorted(missed, key=rank, reverse=True)


def _worst_miss(manifest: GateManifest, evaluation: Evaluation) -> str:
    if not evaluation.faults:
        return "Worst miss: unknown, as there were too few test frames to try any fault on."
    misses = _worst_first(manifest, evaluation)
    if not misses:
        return "Worst miss: none among the faults that were tried."
    fault = evaluation.faults[misses[0].name]
    line = f"Worst miss: {misses[0].phrase} passes in {share(fault.accepted)}"
    if fault.wrong:
        return f"{line} of frames, and {share(fault.wrong)} of frames get a wrong label."
    return f"{line} of frames{'' if fault.wrong is None else ', all with the right label'}."


def _wrong_labels(manifest: GateManifest, evaluation: Evaluation) -> list[str]:
    calibration = manifest.calibration
    clean = evaluation.clean
    if not manifest.labels:
        return []
    if clean.wrong is None:
        return ["Wrong labels: the data has no labels, so the classifier's error rate is unknown."]
    line = (
        f"Wrong labels: {round(clean.wrong * clean.fields)} among the "
        f"{round(clean.accepted * clean.fields)} clean frames that were accepted."
    )
    bound = calibration.error_bound
    if bound is not None:
        line += f" With 95% confidence, at most {100 * bound:.3g}% of such frames get a wrong label"
        asked = calibration.max_error
        if asked and bound > asked:
            line += (
                f"; showing {100 * asked:.3g}% needs more than the {calibration.recordings} "
                "independent frames or recordings that calibration had"
            )
        line += "."
    if calibration.uncovered:
        line += (
            " There is no bound on the error, because calibration had no frame of "
            f"{', '.join(map(repr, calibration.uncovered))}. Add frames of each class from more "
            "groups, or from more parts of the recording."
        )
    lines = [line]
    if calibration.uncertainty_rate > MANY_REFUSED:
        lines.append(
            f"To keep errors out, stage 2 refuses {calibration.uncertainty_rate:.0%} of clean "
            "frames. Even a few wrong labels force that, as do classes that look alike: check "
            "the labels, add frames, or raise decision.max_error above the share of wrong labels."
        )
    return lines


def _misses(manifest: GateManifest, evaluation: Evaluation) -> Section:
    title = "What it misses"
    misses = [each.name for each in _worst_first(manifest, evaluation)[:MISSES_SHOWN]]
    if not misses:
        return Section(title, [_worst_miss(manifest, evaluation), "Other faults may pass."])
    text = (
        "A faulty frame is missed when the gate accepts it. These are the worst misses: first "
        "those that lead to wrong labels, and then the largest. Faults of other kinds may pass too."
    )
    return Section(title, [text], _table(manifest, evaluation, misses))


def _table(manifest: GateManifest, evaluation: Evaluation, names: Iterable[str]) -> list[list[str]]:
    rows = [["Fault", "Frames", "Missed", "Physics violation", "Model uncertainty", "Wrong label"]]
    for name in names:
        fault = evaluation.faults[name]
        unsure = round((1 - fault.accepted - fault.violations) * fault.fields) / fault.fields
        shares = (fault.accepted, fault.violations, unsure, fault.wrong or 0)
        rows.append([trial(name, manifest).title, str(fault.fields), *map(share, shares)])
    return [row[:-1] for row in rows] if evaluation.clean.wrong is None else rows


def _scores(manifest: GateManifest, evaluation: Evaluation) -> Section:
    rejected = _rejected(evaluation)
    kinds = by_kind(rejected, manifest).values()
    nearest = [caught_from(trials, rejected) or trials[-1] for trials in kinds]
    nearest.sort(
        key=lambda each: float(np.median(np.fmin(evaluation.faults[each.name].scores, 1e9)))
    )
    sets = {"Clean": evaluation.clean} | {t.title: evaluation.faults[t.name] for t in nearest}
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    axes = figure.subplots()
    edge = 6 * max(manifest.thresholds.physics, 1)
    for (name, outcome), colour in zip(sets.items(), COLOURS, strict=False):
        scores = np.fmin(outcome.scores, edge)
        shares = np.full(len(scores), 100 / len(scores))
        style = (
            {"histtype": "stepfilled", "alpha": 0.5} if name == "Clean" else {"histtype": "step"}
        )
        label = name.replace("$", r"\$")  # a unit is not a formula
        axes.hist(scores, 60, range=(0, edge), weights=shares, label=label, color=colour, **style)
    axes.axvline(manifest.thresholds.physics, color="black", linestyle="--", label="Threshold")
    axes.set(xlabel="physics score (the last bar holds all higher ones)", ylabel="frames (%)")
    figure.legend(loc="outside right upper")
    text = (
        "The scores of clean frames, and of faults near the limit of what is caught. Frames to "
        "the right of the threshold are rejected."
    )
    return Section("Stage 1: physics scores", [text], figure=figure)


def _risk_coverage(manifest: GateManifest, evaluation: Evaluation) -> Section:
    title = "Stage 2: wrong labels and refusals"
    judged = evaluation.judged
    if evaluation.wrong is None or not np.isfinite(judged.entropy).any():
        return Section(title, ["There is no figure: no labelled test frame reached stage 2."])
    order = np.argsort(judged.entropy)[: np.isfinite(judged.entropy).sum()]
    counts = np.arange(1, len(order) + 1)
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    curve, spread = figure.subplots(1, 2)
    wrong = 100 * evaluation.wrong[order].cumsum() / counts
    curve.plot(100 * counts / len(judged.entropy), wrong, color=COLOURS[0], clip_on=False)
    curve.axvline(100 * evaluation.clean.accepted, color="black", linestyle="--")
    curve.set(xlabel="frames accepted (%)", ylabel="wrong among them (%)")
    curve.set_ylim(0, 1.1 * wrong.max() or 1)
    parts = [judged.entropy[order][evaluation.wrong[order] == wrong] for wrong in (False, True)]
    spread.hist(parts, 30, log=True, color=COLOURS[:2], label=["Right", "Wrong"])
    spread.axvline(
        manifest.thresholds.entropy or 0, color="black", linestyle="--", label="Threshold"
    )
    spread.set(xlabel="entropy (nats)", ylabel="frames")
    spread.legend()
    text = (
        "A higher threshold on the entropy accepts more clean frames, and more wrong labels with "
        "them. The left figure shows that trade, with a dashed line where this gate stands. The "
        "right one shows the entropies of frames whose likeliest label is right, and is wrong."
    )
    return Section(title, [text], figure=figure)
