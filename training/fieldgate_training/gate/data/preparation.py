"""From a user's data to all that training needs: screened, split, centred and on its device."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fieldgate.errors import ProblemError
from fieldgate.gate.layouts import Grid
from fieldgate.reports.gate import listed
from fieldgate_training.gate.data.dataset import Array, Dataset
from fieldgate_training.gate.data.examples import Examples, Move
from fieldgate_training.gate.data.faults import Faults
from fieldgate_training.gate.data.gaps import Filling
from fieldgate_training.gate.data.noise import add_noise, declared_noise, largest_noise, white_noise
from fieldgate_training.gate.data.sampling import FEW_READINGS, sample_of
from fieldgate_training.gate.data.screening import screen
from fieldgate_training.gate.data.splits import Splits, split
from fieldgate_training.gate.physics.grid_physics import GridPhysics
from fieldgate_training.gate.schema import GateProblem, Physics

CORRUPTED = 0.75  # of the training fields, under min-risk
FAR_FROM_ZERO = 10  # standard deviations; beyond, float32 would spend its digits on the level
FAR_QUIETER = 4  # fields this many times quieter than declared have noise added


@dataclass(frozen=True)
class Prepared:
    splits: Splits
    train: Examples
    validation: Examples
    physics: GridPhysics | None
    offset: Array  # of each component
    spread: Array
    noise: Tensor  # of each component, at its largest
    exists: Tensor  # (1, components, rows, cols): 1 where the grid has a sensor
    dropped: Array
    faults: Faults  # in the user's units
    findings: list[str]

    def corrupt(self, fields: Tensor) -> Tensor:
        """Centred fields, most of them with one of the paper's corruptions."""
        faults = replace(self.faults, mean=self.faults.mean - self.offset[:, None, None])
        damaged = fields.new_tensor(faults.any_corruption(fields.cpu().numpy()))
        return damaged.where(torch.rand_like(fields[:, :1, :1, :1]) < CORRUPTED, fields)


def prepare(problem: GateProblem, data: Dataset, device: str, rng: np.random.Generator) -> Prepared:
    faulty = screen(data, problem.sensor.range)
    dropped = data.positions[faulty]
    splits = split(data[~faulty] if faulty.any() else data, problem.decision.false_alarm, rng)
    findings = [
        f"The file is split into {len(splits.train)} frames for training, "
        f"{len(splits.validation)} for validation, {len(splits.calibration)} for setting the "
        f"thresholds and {len(splits.test)} for the test."
    ]
    readings = splits.train.readings
    filling = Filling.rough(readings)
    if filling.gaps(readings).any():
        filling = Filling.learned(readings)
    if filling.absent.any():
        places = [f"row {row}, col {col}" for row, col in np.argwhere(filling.absent.any(0))]
        findings.append(
            f"Places that are missing from most fields count as empty: {listed(places, '; ')}."
        )
    sample = filling(readings[sample_of(readings, FEW_READINGS)]).astype(np.float64)
    mean = sample.mean((0, 2, 3))
    spread = sample.std((0, 2, 3))
    offset = np.where(np.abs(mean) > FAR_FROM_ZERO * spread, mean, 0.0)
    centred = torch.tensor(sample - offset[:, None, None])
    declared = declared_noise(problem.sensor, data.grid, spread)
    measured = white_noise(centred).quantile(0.9, 0).numpy()
    if declared is not None and (measured < declared / FAR_QUIETER).any():
        lacking = declared * (measured < declared / FAR_QUIETER)
        parts = vars(splits).values()
        splits = Splits(*(add_noise(part, lacking, problem.sensor, rng) for part in parts))
        findings.append(
            "The fields are far quieter than sensor.noise, so noise up to it was added."
        )

    exists = torch.tensor(~filling.absent[None], dtype=torch.float32)
    physics = None
    if problem.physics:
        physics = GridPhysics(problem.physics, splits.train, offset, centred.float(), exists)
        physics.to(device)
    return Prepared(
        splits=splits,
        train=_examples(splits.train, filling, offset, physics, device),
        validation=_examples(splits.validation, filling, offset, physics, device),
        physics=physics,
        offset=offset,
        spread=spread,
        noise=largest_noise(centred, declared).float().to(device),
        exists=exists.to(device),
        dropped=dropped,
        faults=Faults(mean[:, None, None], spread[:, None, None], rng),
        findings=findings,
    )


def _examples(
    data: Dataset, filling: Filling, offset: Array, physics: GridPhysics | None, device: str
) -> Examples:
    def tensor(values: Array) -> Tensor:
        return torch.as_tensor(np.ascontiguousarray(values, np.float32), device=device)

    readings = filling(data.readings)
    observed = [c for c in physics.coefficients if c.observed] if physics else []
    return Examples(
        tensor(readings - offset[:, None, None] if offset.any() else readings),
        None if data.classes is None else torch.as_tensor(data.classes, device=device),
        {c.name: tensor(c.encode(data.coefficients[c.name])) for c in observed},
        _symmetries(physics.spec, data.grid) if physics else [],
    )


def _symmetries(spec: Physics, grid: Grid) -> list[Move]:
    if "transpose" in spec.symmetries and grid.rows != grid.cols:
        raise ProblemError('physics.symmetries: "transpose" needs a square grid')
    rows, cols = spec.coordinates
    moves: dict[str, Move] = {
        f"flip-{rows}": partial(torch.flip, dims=[-2]),
        f"flip-{cols}": partial(torch.flip, dims=[-1]),
        "transpose": partial(torch.transpose, dim0=-2, dim1=-1),
    }
    names = set(spec.symmetries)
    if "transpose" in names and len(names) > 1:  # it turns one flip into the other
        names = set(moves)
    return [move for name, move in moves.items() if name in names]
