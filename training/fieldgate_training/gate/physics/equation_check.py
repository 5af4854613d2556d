"""Before training: does the clean data satisfy the problem's physics?

Medians pass over the large residuals that another solver leaves at interfaces, and local means
pass over sensor noise, which a derivative magnifies.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from fieldgate.errors import ProblemError
from fieldgate_training.gate.data.examples import Examples
from fieldgate_training.gate.data.sampling import FEW_READINGS
from fieldgate_training.gate.physics.coefficients import coefficient_planes
from fieldgate_training.gate.physics.grid_physics import GridEquation, GridPhysics, Values
from fieldgate_training.gate.physics.minima import deepest_basin, deepest_pit
from fieldgate_training.gate.physics.possibility import wall_noise

CHECKED_FIELDS = 32
FITTING_STEPS = 200
MOST_IMBALANCE = 0.15  # a source term that is 1.4 times too large or too small gives about this
NOISE_ALLOWANCE = 2.0  # times what the noise alone does to a residual
MOST_NOISE = 0.5  # of the fields' spread; past it they are not noisy solutions, but noise
MOST_WITH_MINIMA = 0.25  # of the fields


def check_physics(physics: GridPhysics, train: Examples, noise: Tensor, exists: Tensor) -> str:
    """Say how well the data satisfies the equations; raise where it plainly does not."""
    sample = train.at_most(min(FEW_READINGS, CHECKED_FIELDS * train.fields[0].numel()), 8)
    fields = sample.fields
    codes = {**sample.codes, **_fit_unobserved(physics, sample)}
    with torch.no_grad():
        shares = [_imbalance(physics, e, fields, codes, noise) for e in physics.equations]
        _check_conditions(physics, fields, noise)
        if physics.spec.maximum_principle:
            _check_maximum_principle(fields, noise, exists)
    pairs = zip(physics.equations, shares, strict=True)
    findings = [_finding(physics, equation, *share) for equation, share in pairs]
    return " ".join(findings) or "The equation holds a rate of change, so only streams test it."


def _finding(
    physics: GridPhysics, equation: GridEquation, imbalance: float, within_noise: bool
) -> str:
    unknowns = ", ".join(physics.unobserved) * (equation not in physics.testable)
    named = "the equation" + f" {equation.text}" * (len(physics.spec.equation) > 1)
    finding = f"the median residual is {imbalance:.1%} of the equation's terms" + (
        f", with {unknowns} fitted to each field" if unknowns else ""
    )
    if not (imbalance <= MOST_IMBALANCE or within_noise):
        raise ProblemError(
            f"{equation.key}: the clean data does not satisfy it: {finding}, and the limit is "
            f"{MOST_IMBALANCE:.0%}. Check its signs, constants and units, the coordinates' ranges "
            "and their order (rows first)" + ", and give each unknown a guess" * bool(unknowns)
        )
    if imbalance > MOST_IMBALANCE:
        return f"The clean data is too noisy to test {named} closely: {finding}."
    return f"The clean data satisfies {named}: {finding}."


def _imbalance(
    physics: GridPhysics,
    equation: GridEquation,
    fields: Tensor,
    codes: Values,
    noise: Tensor,
) -> tuple[float, bool]:
    terms = physics.terms(equation, fields, codes)
    if not terms.isfinite().all():
        raise ProblemError(f"{equation.key} is not finite on this grid and data")
    terms = terms.where(physics.whole > 0, torch.nan)
    widest = max(2, min(fields.shape[2:]) // 4)
    shares = []
    for width in sorted({1, min(3, widest), widest}):
        local = _local_means(terms, width)
        residual = local.sum(0).abs()
        shares.append(float((residual / local.abs().sum(0).clamp(min=1e-12)).nanmedian()))
    noisy = physics.residual(
        equation, fields + noise[:, None, None] * torch.randn_like(fields), codes
    )
    from_noise = _local_means(noisy - terms.sum(0), widest).abs().nanmedian()
    has_signal = (noise < MOST_NOISE * fields.std((0, 2, 3))).all()
    within_noise = has_signal and residual.nanmedian() <= NOISE_ALLOWANCE * from_noise
    return float(np.nanmin(shares)), bool(within_noise)


def _local_means(values: Tensor, width: int) -> Tensor:
    return avg_pool2d(values, width, 1 + width // 8)


def _fit_unobserved(physics: GridPhysics, sample: Examples) -> dict[str, Tensor]:
    """For each field, the smooth coefficients that best satisfy the equation."""
    hidden = [c for c in physics.coefficients if c.name in physics.unobserved]
    if not hidden:
        return {}
    planes = coefficient_planes(hidden, len(sample), sample.fields)
    each_field = torch.eye(len(sample), device=sample.fields.device)
    optimiser = torch.optim.Adam(planes.parameters(), betas=(0.9, 0.9))
    for step in range(FITTING_STEPS):
        codes = {c.name: plane(each_field) for c, plane in zip(hidden, planes, strict=True)}
        optimiser.param_groups[0]["lr"] = 0.1 * (1 - step / FITTING_STEPS) ** 2
        optimiser.zero_grad()
        physics.imbalance(sample.fields, sample.codes | codes).square().sum().backward()
        optimiser.step()
    return {name: code.detach() for name, code in codes.items()}


def _check_conditions(physics: GridPhysics, fields: Tensor, noise: Tensor) -> None:
    for wall in physics.walls:
        if physics.is_known(wall.residual):
            residual, step = physics.at_wall(wall, fields, {})
            from_noise = NOISE_ALLOWANCE * wall_noise(physics, wall, fields, noise)
            allowed = 1.5 * step.abs() + from_noise  # the sensors may stand a step from the wall
            if not (residual.abs() / allowed).median() <= 1:
                raise ProblemError(
                    f"{wall.key}: the clean data does not satisfy it at {wall.axis} = "
                    f"{wall.position:g}, where the median residual is {residual.abs().median():.3g}"
                )


def _check_maximum_principle(fields: Tensor, noise: Tensor, exists: Tensor) -> None:
    allowed = max(5 * float(noise.max()), 0.05 * float(fields.std()))
    depth = torch.cat([deepest_pit(fields, exists), deepest_basin(fields, exists)], 1).amax(1)
    share = float((depth > allowed).float().mean())
    if share > MOST_WITH_MINIMA:
        raise ProblemError(
            f"physics.maximum_principle: {share:.0%} of the clean fields have an interior minimum"
        )
