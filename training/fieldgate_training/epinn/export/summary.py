"""A fit's results in words, with each number rounded to its error."""

import math
from collections.abc import Iterator
from itertools import combinations

from fieldgate.epinn.manifest import EpinnManifest, Parameter

STRONG = 0.5  # correlations below this are left to the report when there are many
MOST_PAIRS = 6


def to_error(value: float, error: float) -> str:
    """A value to the second digit of its error."""
    if not (value and error):
        return f"{value:.6g}"
    last = math.floor(math.log10(error)) - 1
    digits = math.floor(math.log10(abs(value))) - last + 1
    if digits < 1:
        return "0"
    if last >= -7 and abs(value) < 1e7:
        return f"{round(value, -last):.{max(-last, 0)}f}"
    return f"{value:.{min(digits, 17) - 1}e}"


def rounded(each: Parameter) -> tuple[str, str, str, str]:
    """The estimate, its standard error, its 95% interval and the classical standard error."""
    if each.unbounded:
        return "undetermined", "", each.limits, ""
    error = min(each.std, each.lower) if each.lower > 0 else each.std
    mean, std, lower, upper = (
        to_error(v, error) for v in (each.mean, each.std, each.lower, each.upper)
    )
    classical = each.classical_std or 0
    return mean, std, f"{lower} to {upper}", to_error(classical, classical) if classical else ""


def unknowns(manifest: EpinnManifest) -> dict[str, Parameter]:
    """By what to call them: the constants and derived quantities, and each run's own."""
    found: dict[str, Parameter] = {}
    for name, each in (manifest.parameters | manifest.derived).items():
        runs = {f"{name} of {k}": own[name] for k, own in manifest.groups.items() if name in own}
        found |= runs | {name + " of a next run" * bool(runs): each}
    return found


def findings(manifest: EpinnManifest) -> Iterator[str]:
    for name, hold in manifest.holds.items():
        ways: dict[object, str] = {
            True: "is held until the next row",
            False: "changes linearly between rows",
        }
        yield f"The input {name} {ways.get(hold, 'is held since the row before')}."
    if manifest.noise_model:
        yield manifest.noise_model
    yield (
        "Read again as they were written, on a dense grid of new points, the equations and "
        f"conditions hold to {max(manifest.fit.residual, 1e-3):.1g} of the solution's size."
    )
    if check := manifest.solver_check:
        noise = "" if check.in_noise is None else f", or {check.in_noise:.1g} of the noise"
        yield (
            f"The model was checked against an independent solution by {check.method}. It differs "
            f"by at most {check.difference:.1g} of the solution's standard deviation{noise}."
        )


def summary(manifest: EpinnManifest) -> Iterator[str]:
    for name, each in unknowns(manifest).items():
        mean, std, interval, classical = rounded(each)
        line = f"{name} = {mean} ± {std} (95%: {interval})"
        line += f", classical error {classical}" if each.classical_std else ""
        yield f"{name} is undetermined: {each.limits}" if each.unbounded else line
    pairs = {
        f"{one} and {other}": manifest.correlations[one][other]
        for one, other in combinations(manifest.correlations, 2)
    }
    shown = [
        f"{k} {v:.2f}" for k, v in pairs.items() if len(pairs) <= MOST_PAIRS or abs(v) > STRONG
    ]
    if shown:
        yield f"Correlations{f' above {STRONG}' * (len(pairs) > MOST_PAIRS)}: {', '.join(shown)}"
    yield from findings(manifest)
