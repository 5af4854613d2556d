"""The suspects of a grid's fields, and whether they account for a rejection."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fieldgate.gate import rule
from fieldgate.gate.grids.batch import Batch, Mask
from fieldgate.gate.grids.graphs import Graphs
from fieldgate.gate.grids.version1 import Version1Graphs
from fieldgate.gate.manifest import Thresholds
from fieldgate.gate.rule import Floats, Reason
from fieldgate.gate.suspects import Isolation, isolate, isolate_locally

MOST_FAULTY = 64  # sensors that count as a few, within the share that may be missing
GROSS_BIAS = 1000  # standard deviations; it misleads the network that gives the weights
# With these reasons, only judging the field without its suspects shows whether they are to blame.
IN_DOUBT = (Reason.UNFAMILIAR, Reason.UNLIKE_TRAINING, Reason.NOISY)


class Diagnosis(NamedTuple):
    suspects: list[int]  # worst first; a rejected field has at least one
    explains: bool  # whether they account for the rejection, as far as is known
    field: Floats  # flat and centred
    errors: Floats  # of its readings, in standard deviations


class Diagnoser:
    def __init__(self, graphs: Graphs | Version1Graphs, thresholds: Thresholds) -> None:
        self._graphs = graphs
        self._thresholds = thresholds
        self._most = max(1, min(MOST_FAULTY, int(thresholds.missing * graphs.exists.sum())))

    def __call__(self, batch: Batch, reasons: list[int]) -> list[Diagnosis]:
        """The fields must have enough sensors."""
        residuals, weights = self._graphs.residuals(batch)
        found = self._isolate(residuals, weights, batch.present)
        fields = batch.fields.reshape(len(found), -1)
        diagnoses = []
        doubtful = []
        for row, (each, reason) in enumerate(zip(found, reasons, strict=True)):
            explains = each.complete and bool(each.sensors)
            diagnoses.append(Diagnosis(each.sensors, explains, fields[row], each.errors))
            if explains and (reason in IN_DOUBT or self._misled(each, batch, row)):
                doubtful.append(row)
            elif not each.sensors and reason in rule.STOPPED_AT_STAGE_1:
                diagnoses[row] = self._without_outliers(batch.only([row]), each, weights[row])
        if doubtful:
            checked = self._checked(batch.only(doubtful), [found[row] for row in doubtful])
            for row, diagnosis in zip(doubtful, checked, strict=True):
                diagnoses[row] = diagnosis
        return diagnoses

    def _isolate(
        self,
        residuals: Floats,
        weights: Floats,
        present: Mask | None,
        allowance: Callable[[float], float] | None = None,
    ) -> list[Isolation]:
        graphs = self._graphs
        present = None if present is None else present.reshape(len(residuals), -1)
        how = graphs.column, allowance or graphs.allowance, self._most
        if graphs.neighbours is None:
            return isolate(residuals, weights, *how, present)
        masks = [None] * len(residuals) if present is None else present
        return [
            isolate_locally(residual, weight, *how, mask, graphs.neighbours)
            for residual, weight, mask in zip(residuals, weights, masks, strict=True)
        ]

    @staticmethod
    def _misled(found: Isolation, batch: Batch, row: int) -> bool:
        """Whether the faults had a part in the weights, or in what the gaps were filled with."""
        gross = any(abs(found.errors.item(each)) > GROSS_BIAS for each in found.sensors)
        return gross or (batch.present is not None and not batch.present[row].all())

    def _checked(self, batch: Batch, found: list[Isolation]) -> list[Diagnosis]:
        """Assess the fields without their suspects, and search again with the weights so found."""
        mended = self._without(found, batch)
        residuals, weights = self._graphs.residuals(mended)
        for residual, each in zip(residuals, found, strict=True):
            for sensor in each.sensors:
                residual += each.errors[sensor] * self._graphs.column(sensor)
        fields = batch.fields
        if batch.present is not None:
            fields = np.where(batch.present, fields, mended.fields)
        diagnoses = []
        for row, again in enumerate(self._isolate(residuals, weights, batch.present)):
            best = again if again.sensors else found[row]
            field = fields[row] if again.sensors else batch.fields[row]
            after = mended.seen.score[row]
            if set(best.sensors) != set(found[row].sensors):
                after = self._without([best], batch.only([row])).seen.score[0]
            explained = rule.is_explained(batch.seen.score[row], after, self._thresholds)
            diagnoses.append(
                Diagnosis(best.sensors, best.complete and explained, field.ravel(), best.errors)
            )
        return diagnoses

    def _without_outliers(self, one: Batch, none: Isolation, weight: Floats) -> Diagnosis:
        """No misfit is large for the field as a whole, but a few may be for their surroundings."""
        weight = weight if one.present is None else weight * one.present.ravel()
        residual = none.errors
        field = one.fields.ravel()
        misfit = np.abs(residual) * weight
        local = self._graphs.local_weight(misfit) if none.complete else None
        if local is not None:
            (found,) = self._isolate(residual[None], (weight * local)[None], None, lambda _: 1)
            if found.sensors and found.complete:
                after = self._without([found], one).seen.score[0]
                if rule.is_explained(one.seen.score[0], after, self._thresholds):
                    return Diagnosis(found.sensors, True, field, found.errors)
        return Diagnosis([int(misfit.argmax())], False, field, residual)

    def _without(self, found: list[Isolation], batch: Batch) -> Batch:
        """The fields with their suspects' biases removed."""
        graphs = self._graphs
        fields = batch.fields.copy()
        for field, (sensors, errors, _) in zip(fields.reshape(len(found), -1), found, strict=True):
            for sensor in sensors:
                field[sensor] -= errors[sensor] * graphs.deviation[sensor]
        if batch.present is not None:
            fields = graphs.fill(fields, batch.present)
        return Batch(fields, batch.present, graphs.assess(fields, batch.present))
