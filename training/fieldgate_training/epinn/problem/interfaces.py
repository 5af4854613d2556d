"""What an equation demands where a term under a derivative jumps, as between two materials."""

from collections.abc import Iterator

import sympy
from sympy.core.function import AppliedUndef

from fieldgate.errors import ProblemError
from fieldgate_training.equations import Expr


def jumps_at(expr: Expr, switch: Expr) -> bool:
    """Whether a sign or a delta in an expression counts where its argument is 0."""
    change = expr.xreplace({switch: 1}) - expr.xreplace({switch: -1})
    argument = switch.args[0]
    for symbol in sorted(argument.free_symbols, key=str):
        slope = argument.diff(symbol)
        if not slope.has(symbol) and slope != 0:
            root = -argument.xreplace({symbol: sympy.S.Zero}) / slope
            return bool(sympy.expand(change.xreplace({symbol: root})) != 0)
    return True


def flux(residual: Expr, x: Expr, solutions: list[Expr], key: str) -> Expr | None:
    """What the equation keeps continuous along x: k·u′ in (k·u′)′ = f, and u′ in k·u″ = f."""
    inners = {each: _inner(each, x) for each in _outermost(residual) if x in each.variables}
    orders = {each: _order(inner, x, solutions) for each, inner in inners.items()}
    highest = max(orders.values(), default=-1)
    if highest < 0:
        return None
    kept = [each for each in inners if orders[each] == highest or _jumps(inners[each], x)]
    kept.sort(key=lambda each: -orders[each])
    dummies = {each: sympy.Dummy(real=True) for each in inners}
    restored = {dummy: each for each, dummy in dummies.items()}
    factors = [residual.xreplace(dummies).diff(dummies[each]) for each in kept]
    ratios = [sympy.cancel(factor / factors[0]).xreplace(restored) for factor in factors]
    if any(_jumps(ratio, x) for ratio in ratios):
        raise ProblemError(
            f"{key}: a derivative of a jump is multiplied by something that jumps too, which has "
            "no one meaning. Put the whole flux under one derivative, as in diff(k*diff(u, x), x)"
        )
    return sympy.Add(*(ratio * inners[each] for ratio, each in zip(ratios, kept, strict=True)))


def _outermost(expr: Expr) -> Iterator[Expr]:
    if expr.is_Derivative:
        yield expr
    else:
        for part in expr.args:
            yield from _outermost(part)


def _inner(derivative: Expr, x: Expr) -> Expr:
    rest = list(derivative.variables)
    rest.remove(x)
    return derivative.expr.doit().diff(*rest) if rest else derivative.expr.doit()


def _order(expr: Expr, x: Expr, solutions: list[Expr]) -> int:
    """Of the highest derivative of a solution along x, or −1 if there is no solution."""
    derivatives = (each for each in expr.atoms(sympy.Derivative) if each.expr in solutions)
    present = bool(expr.atoms(AppliedUndef) & set(solutions))
    return max((each.variables.count(x) for each in derivatives), default=present - 1)


def _jumps(expr: Expr, x: Expr) -> bool:
    return bool(expr.doit().diff(x).has(sympy.DiracDelta))
