"""All that a bundle's graph computes, in the user's units: the field and its error bars."""

from typing import Any

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.errors.evidential import predictive_variance
from fieldgate_training.epinn.errors.noise import remoteness
from fieldgate_training.epinn.joint.collocation import even_points
from fieldgate_training.epinn.joint.network import Jet, activate
from fieldgate_training.epinn.joint.rows import ReadingRows
from fieldgate_training.epinn.joint.task import LEAST_NOISE, Fit, NetworkTask

LOST_VARIANCE = 1e-3  # as a share, at the worst point


class Predictor:
    def __init__(self, task: NetworkTask, fit: Fit, widening: float) -> None:
        self.scales, self.head, self.widening = task.scales, fit.head, widening
        self.network = fit.state.network
        self.layers = self.network.layers(fit.state.vector)
        self.readings_range = task.points.min(axis=0), task.points.max(axis=0)
        dimensions = task.points.shape[1]
        points = even_points(1000 * dimensions, dimensions, task.rng)
        slopes = fit.state.channels(points, Jet((axis,) for axis in range(dimensions)))[1:]
        self.steepness = np.sqrt((slopes**2).mean(axis=1, keepdims=True))
        points = np.r_[points, task.rng.permutation(task.points)[:1000]]
        self.factors = self.network.layers(_thin_root(fit, points))

    def __call__(self, points: Any, xp: Any = np) -> tuple[Any, Any, Any, Any]:
        """The mean, the aleatoric and epistemic σ and the degrees of freedom, as columns."""
        scaled = self.scales.inward(points, xp)
        within = xp.minimum(xp.maximum(scaled, -1.0), 1.0)
        signals, slopes = [within], []
        for depth, layer in enumerate(self.layers[:-1]):
            inner = signals[-1] @ layer[:-1] + layer[-1]
            value, slope, _ = activate(inner, self.network.sines_at(depth), xp)
            signals.append(value)
            slopes.append(slope)
        mean = signals[-1] @ self.layers[-1][:-1] + self.layers[-1][-1]
        evidence = self.head(scaled, mean, signals[-1], xp)

        # A misfit that was mild among the readings may be anything but mild away from them.
        widening = 1 + (self.widening - 1) * remoteness(scaled, *self.readings_range, xp)
        laplace = self._laplace_variance(signals, slopes, xp) * widening * widening
        # Past the domain no equation held, so the mean keeps its value at the edge. The error of
        # that grows as fast as the solution varies, up to its spread, and then with the distance.
        beyond = xp.abs(scaled - within)
        adrift = xp.tanh(beyond @ self.steepness) + beyond @ np.ones_like(self.steepness)
        spread = self.scales.spread
        return (
            self.scales.offset + spread * mean,
            spread * xp.sqrt(predictive_variance(evidence)),
            spread * xp.sqrt(laplace + adrift * adrift),
            2 * evidence.alpha + 0 * mean,
        )

    def _laplace_variance(self, signals: list[Any], slopes: list[Any], xp: Any) -> Any:
        """‖L⁻¹∇γ‖², with the gradient by the weights propagated back a layer at a time."""
        last = self.factors[-1][:, :, 0].T
        whitened = signals[-1] @ last[:-1] + last[-1]
        above = self.layers[-1][:-1].T
        for depth in reversed(range(len(slopes))):
            rank, rows, columns = self.factors[depth][:, :-1].shape
            adjoint = slopes[depth] * above
            outer = xp.reshape(signals[depth], (-1, rows, 1)) * xp.reshape(
                adjoint, (-1, 1, columns)
            )
            factor = self.factors[depth].reshape(rank, -1).T
            whitened = whitened + xp.reshape(outer, (-1, rows * columns)) @ factor[:-columns]
            whitened = whitened + adjoint @ factor[-columns:]
            if depth:
                above = adjoint @ self.layers[depth][:-1].T
        return (whitened * whitened) @ np.ones((last.shape[1], 1))


def _thin_root(fit: Fit, points: Array) -> Array:
    """The few combinations of L⁻¹'s rows that carry the variance at every one of these points."""
    ones = np.ones(len(points))
    whitened = (
        fit.state.linearise(ReadingRows(points, ones, ones)).jacobian() @ fit.posterior.root.T
    )
    whitened /= np.hypot(np.linalg.norm(whitened, axis=1, keepdims=True), LEAST_NOISE)
    directions = np.linalg.eigh(whitened.T @ whitened)[1][:, ::-1]
    kept = ((whitened @ directions) ** 2).cumsum(axis=1)
    rank = np.count_nonzero((kept[:, -1:] - kept).max(axis=0) > LOST_VARIANCE) + 1
    return np.asarray(directions[:, :rank].T @ fit.posterior.root)
