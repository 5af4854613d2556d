"""Verdicts as a table for people."""

from collections import Counter
from pathlib import Path

from fieldgate.cli.terminal import figure, printable, tally
from fieldgate.decision import Decision
from fieldgate.gate.model import Gate
from fieldgate.gate.verdict import Verdict
from fieldgate.gate.wording import told_apart

SUSPECTS_SHOWN = 3


class VerdictTable:
    """Widths are fixed beforehand, so that rows print as they come."""

    def __init__(self, gate: Gate, files: list[Path]) -> None:
        self._counts: Counter[Decision] = Counter()
        self._labels = {label: printable(label) for label in gate.manifest.labels}
        file_width = max(len("file"), *(len(printable(str(path))) for path in files))
        label_width = max(map(len, ["label", *self._labels.values()]))
        self._row = f"%-{file_width}s  %6s  %-17s  %-{label_width}s  %9s  %9s  %s".__mod__
        self._thresholds = gate.manifest.thresholds

    def add(self, path: Path, start: int, verdicts: list[Verdict]) -> None:
        if not self._counts:
            print(self._row(("file", "field", "decision", "label", "physics", "entropy", "detail")))
        self._counts.update(verdict.decision for verdict in verdicts)
        name = printable(str(path))
        rows = (
            self._row(
                (
                    name,
                    index,
                    verdict.decision,
                    self._labels.get(verdict.label or "", "-"),
                    figure(verdict.physics.score),
                    figure(verdict.uncertainty.entropy) if verdict.uncertainty else "-",
                    self._remarks(verdict),
                )
            ).rstrip()
            for index, verdict in enumerate(verdicts, start)
        )
        print("\n".join(rows))

    def close(self) -> None:
        if self._counts:
            physics, entropy = figure(self._thresholds.physics), figure(self._thresholds.entropy)
            print(f"\n{tally(self._counts)}. Thresholds: physics {physics}, entropy {entropy}")

    def _remarks(self, verdict: Verdict) -> str:
        remarks = verdict.detail or ""
        rejected = verdict.decision != Decision.ACCEPTED
        if rejected and verdict.suspects:
            remarks += " Suspects: " + "; ".join(
                "{} reads {}, expected {}".format(s.sensor, *told_apart(s.observed, s.expected))
                for s in verdict.suspects[:SUSPECTS_SHOWN]
            )
        if repaired := verdict.repaired:
            remarks += f". Repaired: {repaired.label or repaired.decision}"
        return printable(remarks)
