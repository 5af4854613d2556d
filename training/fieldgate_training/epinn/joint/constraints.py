"""The equation and its conditions, as residuals of the network's own outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import sympy

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.joint.network import Channel, Jet
from fieldgate_training.epinn.joint.scales import Scales
from fieldgate_training.epinn.problem.equations import Quantity, Residual
from fieldgate_training.equations import Expr


@dataclass(frozen=True)
class Constraint(Residual):
    """Its quantities are the channels of the scaled output."""

    jet: Jet

    @classmethod
    def of(cls, residual: Residual, scales: Scales) -> "Constraint":
        axes = {
            symbol: tuple(axis for axis, order in enumerate(quantity.orders) for _ in range(order))
            for quantity, symbol in residual.quantities.items()
        }
        jet, coordinates = Jet(axes.values()), residual.coordinates
        channels = {c: sympy.Symbol(f"n{row}", real=True) for row, c in enumerate(jet.channels)}

        def in_user_units(channel: Channel) -> Expr:
            value = scales.spread * channels[channel]
            if not channel:
                return scales.offset + value
            if channel[1:] == channel[:1] and scales.log[channel[0]]:
                value -= scales.spread * scales.half[channel[0]] * channels[channel[:1]]
            for axis in channel:
                value /= scales.half[axis] * (coordinates[axis] if scales.log[axis] else 1)
            return value

        expr = residual.expr.xreplace({symbol: in_user_units(c) for symbol, c in axes.items()})
        quantities = {
            Quantity("output", tuple(map(channel.count, range(len(coordinates))))): symbol
            for channel, symbol in channels.items()
        }
        constants = residual.constants
        return cls(residual.key, expr, residual.places, quantities, coordinates, constants, {}, jet)

    @cached_property
    def by_unknown(self) -> list[Expr]:
        return [self.expr.diff(constant) for constant in self.constants]

    @cached_property
    def coefficients(self) -> Callable[[Array, Array, Array], Array]:
        return self._compile([self.expr.diff(channel) for channel in self.quantities.values()])

    @cached_property
    def coefficient_slopes(self) -> Callable[[Array, Array, Array], Array]:
        channels = self.quantities.values()
        return self._compile([slope.diff(each) for slope in self.by_unknown for each in channels])
