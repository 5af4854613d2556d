"""Problems with known answers: other people's readings, and solutions from independent solvers."""

import os
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.random import Generator
from scipy import integrate, io, special

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.problem.readings import Readings, load_readings
from fieldgate_training.epinn.schema import EpinnProblem
from fieldgate_training.problems import diffusion_reaction_2d, poisson_1d

EXAMPLES = Path(__file__).parents[2] / "examples" / "epinn"


@dataclass
class Case:
    document: dict  # a problem file's content
    readings: Readings
    truth: dict[str, float]

    @property
    def problem(self) -> EpinnProblem:
        return EpinnProblem.model_validate(self.document)


def paper(module: ModuleType, rng: Generator, count: int = 200) -> Case:
    readings = Readings(*module.sample(count, rng))
    return Case(
        tomllib.loads(module.PROBLEM) | {"method": "staged"}, readings, {"kappa": module.KAPPA}
    )


def example(name: str) -> dict:
    return tomllib.loads((EXAMPLES / f"{name}.toml").read_text())


def measured(name: str, **truth: float) -> Case:
    document = example(name)
    problem = EpinnProblem.model_validate(document, context=os.environ["FIELDGATE_TEST_DATA"])
    return Case(document, load_readings(problem), truth)


def burgers(rng: Generator) -> Case:
    stored = io.loadmat(Path(os.environ["FIELDGATE_TEST_DATA"]) / "burgers_shock.mat")
    grid = np.stack(np.meshgrid(stored["x"], stored["t"], indexing="ij"), axis=-1).reshape(-1, 2)
    some = rng.choice(len(grid), 2000, replace=False)
    readings = noisy(grid[some], stored["usol"].ravel()[some], 0.01, rng)
    return Case(example("burgers"), readings, {"nu": 0.01 / np.pi})


def noisy(points: Array, values: Array, share: float, rng: Generator) -> Readings:
    return Readings(points, values + share * values.std() * rng.normal(size=len(values)))


def own(
    equation: str,
    ranges: dict,
    readings: Readings,
    truth: dict[str, float],
    conditions: Sequence[tuple] = (),
    positive: Sequence[str] = (),
) -> Case:
    """A problem in u whose unknowns have no guess."""
    physics = {
        "solution": "u",
        "equation": equation,
        "coordinates": {name: {"range": ends} for name, ends in ranges.items()},
        "conditions": [{"at": at, "equation": text} for at, text in conditions],
        "unknowns": {name: {"positive": name in positive} for name in truth},
    }
    data = {"path": "readings.csv", "field": "u"}
    return Case({"kind": "epinn", "name": "own", "data": data, "physics": physics}, readings, truth)


def scattered(
    ranges: dict, count: int, solution: Callable, share: float, rng: Generator
) -> Readings:
    points = rng.uniform(*np.transpose(list(ranges.values())), (count, len(ranges)))
    return noisy(points, solution(*points.T), share, rng)


def integrated(
    slope: Callable, start: list[float], end: float, count: int, share: float, rng: Generator
) -> Readings:
    times = np.linspace(0, end, count)
    solved = integrate.solve_ivp(slope, (0, end), start, t_eval=times, rtol=1e-10, atol=1e-12)
    return noisy(times[:, None], solved.y[0], share, rng)


def decay(rng: Generator) -> Case:
    ranges = {"t": (0, 5)}
    readings = scattered(ranges, 40, lambda t: 20 + 60 * np.exp(-0.8 * t), 0.02, rng)
    return own("diff(u, t) = -k*(u - room)", ranges, readings, {"k": 0.8, "room": 20})


def logistic(rng: Generator) -> Case:
    readings = integrated(lambda t, u: 0.3 * u * (1 - u / 5e4), [500], 40, 30, 0.03, rng)
    truth = {"r": 0.3, "K": 5e4}
    return own("diff(u, t) = r*u*(1 - u/K)", {"t": (0, 40)}, readings, truth, positive=["K"])


def spring(rng: Generator) -> Case:
    end = 12 * 2 * np.pi / 20
    readings = integrated(
        lambda t, u: [u[1], -0.6 * u[1] - 400 * u[0]], [1, 0], end, 400, 0.05, rng
    )
    equation = "diff(u, t, 2) + c*diff(u, t) + k*u = 0"
    return own(equation, {"t": (0, end)}, readings, {"c": 0.6, "k": 400})


def van_der_pol(rng: Generator) -> Case:
    def slope(t: float, u: Array) -> list[float]:
        return [u[1], 2 * (1 - u[0] ** 2) * u[1] - u[0]]

    readings = integrated(slope, [0.5, 0], 20, 200, 0.03, rng)
    equation = "diff(u, t, 2) - mu*(1 - u^2)*diff(u, t) + u = 0"
    return own(equation, {"t": (0, 20)}, readings, {"mu": 2})


def fin(rng: Generator) -> Case:
    """A cooling fin, with an unknown in its Robin condition."""
    m, h, ranges = 8.0, 15.0, {"x": (0, 0.2)}

    def solution(x: Array) -> Array:
        return np.cosh(m * (0.2 - x)) + h / m * np.sinh(m * (0.2 - x))

    readings = scattered(ranges, 60, lambda x: 80 * solution(x) / solution(0), 0.01, rng)
    conditions = [({"x": 0}, "u = 80"), ({"x": 0.2}, "diff(u, x) = -h*u")]
    return own("diff(u, x, 2) = m^2*u", ranges, readings, {"m": m, "h": h}, conditions, ["m"])


def quench(rng: Generator) -> Case:
    """A hot slab with cold faces, seen by three sensors. Its conditions clash at t = 0."""
    points = np.array([(x, t) for x in (0.01, 0.025, 0.05) for t in np.linspace(5, 300, 40)])
    n = np.arange(1, 200, 2)[:, None] * np.pi
    modes = 4 / n * np.sin(n * points[:, 0] / 0.1) * np.exp(-1.2e-5 * (n / 0.1) ** 2 * points[:, 1])
    readings = noisy(points, 293 + 80 * modes.sum(axis=0), 0.01, rng)
    conditions = [("boundary", "u = 293"), ({"t": 0}, "u = 373")]
    ranges, equation = {"x": (0, 0.1), "t": (0, 300)}, "diff(u, t) = a*laplacian(u)"
    return own(equation, ranges, readings, {"a": 1.2e-5}, conditions, ["a"])


def plume(rng: Generator) -> Case:
    """Advection and diffusion of a pulse, with no conditions at all."""

    def solution(x: Array, t: Array) -> Array:
        variance = 0.25 + 2 * 0.05 * t
        return np.exp(-((x - 2 - 1.5 * t) ** 2) / (2 * variance)) / np.sqrt(variance)

    ranges = {"x": (0, 10), "t": (0, 4)}
    readings = scattered(ranges, 500, solution, 0.03, rng)
    equation = "diff(u, t) + v*diff(u, x) = D*diff(u, x, 2)"
    return own(equation, ranges, readings, {"v": 1.5, "D": 0.05}, positive=["D"])


def string(rng: Generator) -> Case:
    def solution(x: Array, t: Array) -> Array:
        return sum(np.sin(n * np.pi * x) * np.cos(n * np.pi * 1.3 * t) / n for n in (1, 2))

    ranges = {"x": (0, 1), "t": (0, 2)}
    conditions = [("boundary", "u = 0"), ({"t": 0}, "diff(u, t) = 0")]
    readings = scattered(ranges, 400, solution, 0.03, rng)
    return own("diff(u, t, 2) = c^2*diff(u, x, 2)", ranges, readings, {"c": 1.3}, conditions, ["c"])


def plate(rng: Generator) -> Case:
    """Heat in three coordinates, with an insulated pair of sides."""

    def solution(x: Array, y: Array, t: Array) -> Array:
        slow, fast = np.exp(-0.1 * np.pi**2 * t), np.exp(-0.2 * np.pi**2 * t)
        return np.sin(np.pi * x) * (slow + 0.5 * np.cos(np.pi * y) * fast)

    ranges = {"x": (0, 1), "y": (0, 1), "t": (0, 1)}
    conditions = [({"x": side}, "u = 0") for side in (0, 1)]
    conditions += [({"y": side}, "diff(u, y) = 0") for side in (0, 1)]
    readings = scattered(ranges, 500, solution, 0.03, rng)
    return own("diff(u, t) = a*laplacian(u)", ranges, readings, {"a": 0.1}, conditions)


def theis(rng: Generator) -> Case:
    """Another well, in seconds, with guesses that are ten times off."""
    truth = {"T": 1.4e-3, "S": 2e-5}
    points = np.array([(r, t) for r in (25, 250) for t in np.geomspace(120, 3e4, 22)])
    well = special.exp1(points[:, 0] ** 2 * truth["S"] / (4 * truth["T"] * points[:, 1]))
    document = example("oude-korendijk")
    physics = document["physics"]
    physics["constants"]["Q"] = 0.014
    physics["coordinates"]["r"]["range"], physics["coordinates"]["t"]["range"] = (
        (1, 2e4),
        (1e-4, 4e4),
    )
    physics["conditions"][2]["at"]["t"] = 1e-4
    physics["unknowns"]["T"]["guess"], physics["unknowns"]["S"]["guess"] = 1e-2, 2e-4
    return Case(document, noisy(points, 0.014 / (4 * np.pi * truth["T"]) * well, 0.01, rng), truth)


def soil(rng: Generator) -> Case:
    """Ten daily waves of warmth sinking into the ground, logged in Unix time."""
    start, omega, a = 1.7e9, 2 * np.pi / 86400, 5e-7
    times = start + np.arange(0, 864_000, 7200)
    points = np.array([(z, t) for z in (0.02, 0.05, 0.1, 0.2, 0.3) for t in times])
    depth = points[:, 0] * np.sqrt(omega / (2 * a))
    warmth = 283 + 6 * np.exp(-depth) * np.sin(omega * (points[:, 1] - start) - depth)
    ranges = {"z": (0.02, 0.3), "t": (start, start + 864_000)}
    return own("diff(u, t) = a*diff(u, z, 2)", ranges, noisy(points, warmth, 0.03, rng), {"a": a})


def tank(rng: Generator) -> Case:
    ranges = {"t": (0, 190)}
    readings = scattered(ranges, 25, lambda t: (2 - 0.01 * t) ** 2, 0.02, rng)
    return own("diff(u, t) = -k*sqrt(u)", ranges, readings, {"k": 0.02})


def duffing(rng: Generator) -> Case:
    def slope(t: float, u: Array) -> list[float]:
        return [u[1], 0.8 * np.cos(1.4 * t) - 0.3 * u[1] - u[0] - 0.5 * u[0] ** 3]

    equation = "diff(u, t, 2) + c*diff(u, t) + k*u + b*u^3 = F*cos(1.4*t)"
    truth = {"c": 0.3, "k": 1, "b": 0.5, "F": 0.8}
    return own(equation, {"t": (0, 30)}, integrated(slope, [2, 0], 30, 300, 0.03, rng), truth)


def swing(rng: Generator) -> Case:
    """Twenty swings of a pendulum that starts nearly upright."""

    def slope(t: float, u: Array) -> list[float]:
        return [u[1], -0.1 * u[1] - 64 * np.sin(u[0])]

    equation = "diff(u, t, 2) + c*diff(u, t) + w*sin(u) = 0"
    readings = integrated(slope, [2.6, 0], 18, 1200, 0.005, rng)
    return own(equation, {"t": (0, 18)}, readings, {"w": 64, "c": 0.1})


def front(rng: Generator) -> Case:
    """Fisher's equation, and the travelling wave of Ablowitz and Zeppetella."""
    ranges, diffusion, rate = {"x": (-5, 15), "t": (0, 4)}, 0.5, 2.0

    def solution(x: Array, t: Array) -> Array:
        return (1 + np.exp(np.sqrt(rate / (6 * diffusion)) * x - 5 / 6 * rate * t)) ** -2.0

    equation, truth = "diff(u, t) = D*diff(u, x, 2) + r*u*(1 - u)", {"D": diffusion, "r": rate}
    conditions = [({"t": 0}, "u = (1 + exp(sqrt(2/3)*x))^-2")]
    readings = scattered(ranges, 400, solution, 0.02, rng)
    return own(equation, ranges, readings, truth, conditions, ["D", "r"])


def sphere(rng: Generator) -> Case:
    """A ball that cools through its surface, with a singular coefficient at its centre."""
    ranges = {"r": (0, 1), "t": (0, 2)}
    readings = scattered(ranges, 150, lambda r, t: np.sinc(2 * r / np.pi) * np.exp(-t), 0.02, rng)
    conditions = [({"r": 0}, "diff(u, r) = 0"), ({"r": 1}, "diff(u, r) = -h*u")]
    truth = {"a": 0.25, "h": 1 - 2 / np.tan(2)}
    return own("diff(u, t) = a*diff(r^2*diff(u, r), r)/r^2", ranges, readings, truth, conditions)


def cube(rng: Generator) -> Case:
    ranges = dict.fromkeys("xyz", (0, 1))
    readings = scattered(ranges, 300, lambda *x: 2 * np.sin(np.pi * np.array(x)).prod(0), 0.05, rng)
    equation = "-div(k*grad(u)) = 3*pi^2*sin(pi*x)*sin(pi*y)*sin(pi*z)"
    return own(equation, ranges, readings, {"k": 0.5}, [("boundary", "u = 0")], ["k"])


PAPER = {
    "poisson-1d": lambda rng: paper(poisson_1d, rng),
    "diffusion-reaction-2d": lambda rng: paper(diffusion_reaction_2d, rng),
}
OUTSIDE = {
    "oude-korendijk": lambda rng: measured("oude-korendijk", T=462.6, S=1.78e-4),
    "dalem": lambda rng: measured("dalem", T=1677, S=1.76e-3, c=331),
    "pendulum": lambda rng: measured("pendulum", w=64.22, c=0.067),
    "burgers": burgers,
}
SIMULATED = {
    case.__name__: case
    for case in (
        *(decay, logistic, tank, spring, van_der_pol, duffing, swing, fin),
        *(quench, soil, sphere, plume, front, string, theis, plate, cube),
    )
}
CASES = PAPER | OUTSIDE | SIMULATED
