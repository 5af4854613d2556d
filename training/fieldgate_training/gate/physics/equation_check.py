"""Before training: does the clean data satisfy the problem's physics?

Medians pass over the large residuals that another solver leaves at interfaces, and local means
pass over sensor noise, which a derivative magnifies.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, max_pool2d

from fieldgate.errors import ProblemError
from fieldgate_training.gate.data.examples import Examples
from fieldgate_training.gate.physics.grid_physics import Physics, Values
from fieldgate_training.gate.physics.minima import deepest_pit
from fieldgate_training.gate.physics.possibility import wall_noise
from fieldgate_training.gate.stage1.autoencoder import COEFFICIENT_MODES, SmoothPlanes

FIELDS = 32
MOST_IMBALANCE = 0.15  # a source term that is 1.4 times too large or too small gives about this
NOISE_ALLOWANCE = 2.0
MOST_NOISE = 0.5  # of the fields' spread; past it they are not noisy solutions, but noise
MOST_WITH_MINIMA = 0.25
FIT_STEPS = 200


def check_physics(physics: Physics, train: Examples, noise: Tensor, fitted: Tensor) -> str:
    """Say how well the data satisfies the equation; raise where it plainly does not."""
    sample = train.at_most(FIELDS * train.fields[0].numel())
    fields = sample.fields
    codes = {**sample.codes, **_fit_unobserved(physics, sample)}
    with torch.no_grad():
        imbalance, within_noise = _imbalance(physics, fields, codes, noise, fitted)
        _check_conditions(physics, fields, noise)
        if physics.spec.maximum_principle:
            _check_maximum_principle(fields, noise, fitted)
    unknowns = ", ".join(physics.unobserved)
    finding = f"the median residual is {imbalance:.1%} of the equation's terms" + (
        f", with {unknowns} fitted to each field" if unknowns else ""
    )
    if not (imbalance <= MOST_IMBALANCE or within_noise):
        raise ProblemError(
            f"physics.equation: the clean data does not satisfy it: {finding}, and the limit is "
            f"{MOST_IMBALANCE:.0%}. Check its signs, constants and units, the coordinates' ranges "
            "and their order (rows first)" + ", and give each unknown a guess" * bool(unknowns)
        )
    if imbalance > MOST_IMBALANCE:
        return f"The clean data is too noisy to test the equation closely: {finding}."
    return f"The clean data satisfies the equation: {finding}."


def _imbalance(
    physics: Physics, fields: Tensor, codes: Values, noise: Tensor, fitted: Tensor
) -> tuple[float, bool]:
    terms = physics.terms(fields, codes)
    if not terms.isfinite().all():
        raise ProblemError("physics.equation is not finite on this grid and data")
    terms = terms.where(max_pool2d(1 - fitted, 3, 1).amax(1) == 0, torch.nan)
    widest = max(2, min(fields.shape[2:]) // 4)
    shares = []
    for width in sorted({1, min(3, widest), widest}):
        local = avg_pool2d(terms, width, 1)
        residual = local.sum(0).abs()
        shares.append(float((residual / local.abs().sum(0).clamp(min=1e-12)).nanmedian()))
    noisy = physics.residual(fields + noise[:, None, None] * torch.randn_like(fields), codes)
    from_noise = avg_pool2d(noisy - terms.sum(0), widest, 1).abs().nanmedian()
    has_signal = (noise < MOST_NOISE * fields.std((0, 2, 3))).all()
    within_noise = has_signal and residual.nanmedian() <= NOISE_ALLOWANCE * from_noise
    return float(np.nanmin(shares)), bool(within_noise)


def _fit_unobserved(physics: Physics, sample: Examples) -> dict[str, Tensor]:
    """For each field, the smooth coefficients that best satisfy the equation."""
    hidden = [c for c in physics.coefficients if c.name in physics.unobserved]
    if not hidden:
        return {}
    count, _, rows, cols = sample.fields.shape
    planes = nn.ModuleList(
        SmoothPlanes(count, 1, *((rows, cols) if c.varies else (1, 1)), COEFFICIENT_MODES)
        for c in hidden
    ).to(sample.fields.device)
    each_field = torch.eye(count, device=sample.fields.device)
    optimiser = torch.optim.Adam(planes.parameters(), betas=(0.9, 0.9))
    for step in range(FIT_STEPS):
        optimiser.param_groups[0]["lr"] = 0.1 * (1 - step / FIT_STEPS) ** 2
        codes = {c.name: plane(each_field)[:, 0] for c, plane in zip(hidden, planes, strict=True)}
        optimiser.zero_grad()
        physics.imbalance(sample.fields, sample.codes | codes).square().sum().backward()
        optimiser.step()
    return {name: code.detach() for name, code in codes.items()}


def _check_conditions(physics: Physics, fields: Tensor, noise: Tensor) -> None:
    for wall in physics.walls:
        if physics.is_known(wall.residual):
            residual, step = physics.at_wall(wall, fields, {})
            allowed = 1.5 * step.abs() + NOISE_ALLOWANCE * wall_noise(physics, wall, fields, noise)
            if not (residual.abs() / allowed).median() <= 1:
                raise ProblemError(
                    f"{wall.key}: the clean data does not satisfy it at {wall.axis} = "
                    f"{wall.position:g}, where the median residual is {residual.abs().median():.3g}"
                )


def _check_maximum_principle(fields: Tensor, noise: Tensor, fitted: Tensor) -> None:
    allowed = max(5 * float(noise.max()), 0.05 * float(fields.std()))
    share = float((deepest_pit(fields, fitted.expand_as(fields)) > allowed).float().mean())
    if share > MOST_WITH_MINIMA:
        raise ProblemError(
            f"physics.maximum_principle: {share:.0%} of the clean fields have an interior minimum"
        )
