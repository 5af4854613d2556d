"""Systems, unknown fields and measured inputs, simulated by SciPy or from exact solutions."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import integrate

from benchmarks.epinn.cases import Case
from fieldgate.epinn.answers import Array
from fieldgate.epinn.model import Z_95, Epinn
from fieldgate.epinn.signals import Signal
from fieldgate_training.epinn.problem.readings import Readings, load_readings
from fieldgate_training.epinn.schema import EpinnProblem

NOISE = 0.01  # of each solution's standard deviation
POSITIVE = {"positive": True}


@dataclass
class SystemCase(Case):
    fields: dict[str, Callable[..., Array]] = field(default_factory=dict)  # true hidden functions

    def field_errors(self, model: Epinn) -> dict[str, tuple[float, float]]:
        """Each one's relative L2 error, and the share of the domain on which its band covers it."""
        ranges = np.array([axis.range for axis in model.manifest.coordinates.values()])
        points = np.random.default_rng(0).uniform(*ranges.T, (2000, len(ranges)))
        found, errors = model.predict_each(points), {}
        for name, function in self.fields.items():
            true = function(*points.T)
            error = np.abs(found[name].mean - true)
            relative = np.linalg.norm(error) / np.linalg.norm(true)
            errors[name] = (
                round(float(relative), 5),
                float(np.mean(error < Z_95 * found[name].epistemic)),
            )
        return errors


def document(
    equations: dict[str, str],
    measured: str,
    ranges: dict,
    unknowns: dict,
    *conditions: tuple | dict,
) -> dict:
    """`equations` has one for each solution, and `measured` names those that have readings."""
    physics = {
        "solution": list(equations),
        "equation": list(equations.values()),
        "coordinates": {name: {"range": ends} for name, ends in ranges.items()},
        "conditions": [
            c if isinstance(c, dict) else {"at": c[0], "equation": c[1]} for c in conditions
        ],
        "unknowns": unknowns,
    }
    data = {"path": "readings.csv", "field": {name: name for name in measured.split()}}
    return {"kind": "epinn", "name": "system", "physics": physics} | (
        {"data": data} if measured else {}
    )


def noisy(points: Array, values: Array, rng: Generator, share: float = NOISE) -> Readings:
    points = np.reshape(points, (len(values), -1))
    return Readings(points, values + share * values.std(axis=0) * rng.normal(size=values.shape))


def solved(
    slope: Callable, start: Array, end: float, **options: object
) -> Callable[[Array], Array]:
    settings = {"rtol": 1e-10, "atol": 1e-12, "method": "DOP853"} | options
    return integrate.solve_ivp(slope, (0, end), start, dense_output=True, **settings).sol


def lorenz(
    rng: Generator, force: Callable | None = None, end: float = 3, count: int = 100
) -> SystemCase:
    """DeepXDE's example: every guess is 1."""

    def slope(t: float, u: Array) -> list[float]:
        x, y, z = u
        return [10 * (y - x), x * (15 - z) - y, x * y - 8 / 3 * z + (force(t) if force else 0)]

    equations = {
        "x": "diff(x, t) = a*(y - x)",
        "y": "diff(y, t) = x*(b - z) - y",
        "z": "diff(z, t) = x*y - c*z" + " + f" * bool(force),
    }
    start = [({"t": 0}, text) for text in ("x = -8", "y = 7", "z = 27")]
    problem = document(
        equations, "x y z", {"t": (0, end)}, {k: {"guess": 1} for k in "abc"}, *start
    )
    times = np.linspace(0, end, count)
    readings = noisy(times, solved(slope, [-8, 7, 27], end)(times).T, rng)
    return SystemCase(problem, readings, {"a": 10, "b": 15, "c": 8 / 3})


def forced_lorenz(rng: Generator) -> SystemCase:
    case, times = lorenz(rng, lambda t: 10 * np.sin(2 * np.pi * t)), np.linspace(0, 3, 400)
    case.document["data"]["inputs"] = {"f": "force"}
    case.readings.inputs["f"] = [Signal(0, times, 10 * np.sin(2 * np.pi * times))]
    return case


def chaos(rng: Generator) -> SystemCase:
    """Lorenz's own parameters, for some 18 Lyapunov times, with y hidden and no conditions."""

    def slope(t: float, u: Array) -> list[float]:
        return [10 * (u[1] - u[0]), u[0] * (28 - u[2]) - u[1], u[0] * u[1] - 8 / 3 * u[2]]

    true, times = solved(slope, [-8, 7, 27], 20), np.linspace(0, 20, 500)
    problem = lorenz(rng).document
    problem["data"]["field"].pop("y")
    problem["physics"] |= {"conditions": [], "coordinates": {"t": {"range": (0, 20)}}}
    readings = noisy(times, true(times).T[:, [0, 2]], rng)
    return SystemCase(
        problem, readings, {"a": 10, "b": 28, "c": 8 / 3}, {"y": lambda t: true(t)[1]}
    )


def stiff(rng: Generator) -> SystemCase:
    """Robertson's reactions, with the short-lived species hidden."""

    def slope(t: float, u: Array) -> list[float]:
        first, second = -0.04 * u[0] + 1e4 * u[1] * u[2], 3e7 * u[1] ** 2
        return [first, -first - second, second]

    equations = {
        "A": "diff(A, t) = -k1*A + k3*B*C",
        "B": "diff(B, t) = k1*A - k3*B*C - 3e7*B^2",
        "C": "diff(C, t) = 3e7*B^2",
    }
    unknowns = {"k1": {"guess": 0.2} | POSITIVE, "k3": {"guess": 1e3} | POSITIVE}
    start = [({"t": 0}, text) for text in ("A = 1", "B = 0", "C = 0")]
    times = np.geomspace(0.1, 400, 40)
    values = solved(slope, [1, 0, 0], 400, method="LSODA")(times).T[:, [0, 2]]
    problem = document(equations, "A C", {"t": (0, 400)}, unknowns, *start)
    return SystemCase(problem, noisy(times, values, rng), {"k1": 0.04, "k3": 1e4})


def species(rng: Generator) -> SystemCase:
    """Two species that react and diffuse, by second-order differences on a fine mesh."""
    x = np.linspace(0, 1, 401)

    def slope(t: float, packed: Array) -> Array:
        both, rates = packed.reshape(-1, 2), np.zeros((len(x), 2))
        reaction = 0.1 * both[1:-1, :1] * both[1:-1, 1:] ** 2 * [1, 2]
        rates[1:-1] = 2e-3 * np.diff(both, 2, axis=0) / x[1] ** 2 - reaction
        return rates.ravel()

    start = np.repeat(np.exp(-20 * x) * (x < 1), 2)
    true = solved(slope, start, 10, method="LSODA", lband=2, uband=2, rtol=1e-8)
    nodes, times = rng.integers(0, len(x), 2000), rng.uniform(0, 10, 2000)
    values = true(times).reshape(len(x), 2, -1)[nodes, :, np.arange(len(times))]
    equations = {
        "A": "diff(A, t) = D*diff(A, x, 2) - k*A*B^2",
        "B": "diff(B, t) = D*diff(B, x, 2) - 2*k*A*B^2",
    }
    places = (({"t": 0}, "exp(-20*x)"), ("boundary", "1 - x"))
    conditions = [(at, f"{name} = {value}") for at, value in places for name in "AB"]
    unknowns = {"D": {"guess": 1e-3} | POSITIVE, "k": {"guess": 0.05} | POSITIVE}
    problem = document(equations, "A B", {"x": (0, 1), "t": (0, 10)}, unknowns, *conditions)
    return SystemCase(problem, noisy(np.c_[x[nodes], times], values, rng), {"D": 2e-3, "k": 0.1})


def reaction_rate(rng: Generator) -> SystemCase:
    def rate(x: Array) -> Array:
        return 0.1 + np.exp(-0.5 * (x - 0.5) ** 2 / 0.15**2)

    def slope(x: Array, u: Array) -> Array:
        return np.array([u[1], (rate(x) * u[0] + np.sin(2 * np.pi * x)) / 0.01])

    x = np.linspace(0, 1, 200)
    true = integrate.solve_bvp(slope, lambda a, b: [a[0], b[0]], x, np.zeros((2, len(x))), tol=1e-8)
    equations, unknowns = {"u": "0.01*diff(u, x, 2) - k*u = sin(2*pi*x)"}, {"k": {"varies": ["x"]}}
    problem = document(equations, "u", {"x": (0, 1)}, unknowns, ("boundary", "u = 0"))
    return SystemCase(problem, noisy(x, true.sol(x)[0], rng), {}, {"k": rate})


def source(rng: Generator) -> SystemCase:
    x, unknowns = np.linspace(-1, 1, 100), {"q": {"varies": ["x"]}}
    problem = document(
        {"u": "diff(u, x, 2) = q"}, "u", {"x": (-1, 1)}, unknowns, ("boundary", "u = 0")
    )
    fields = {"q": lambda x: -(np.pi**2) * np.sin(np.pi * x)}
    return SystemCase(problem, noisy(x, np.sin(np.pi * x), rng), {}, fields)


def source_2d(rng: Generator) -> SystemCase:
    points, unknowns = rng.uniform(0, 1, (600, 2)), {"q": {"varies": ["x", "y"]}}
    ranges = dict.fromkeys("xy", (0, 1))
    problem = document({"u": "-laplacian(u) = q"}, "u", ranges, unknowns, ("boundary", "u = 0"))

    def solution(x: Array, y: Array) -> Array:
        return np.sin(np.pi * x) * np.sin(2 * np.pi * y)

    fields = {"q": lambda x, y: 5 * np.pi**2 * solution(x, y)}
    return SystemCase(problem, noisy(points, solution(*points.T), rng), {}, fields)


def kovasznay(rng: Generator) -> SystemCase:
    """The viscosity from velocities alone. One condition fixes the level of the pressure."""
    nu = 0.05
    decay = 1 / (2 * nu) - np.sqrt(1 / (4 * nu**2) + 4 * np.pi**2)
    x, y = (points := rng.uniform([-0.5, -0.5], [1, 1.5], (400, 2))).T
    wave = np.exp(decay * x + 2j * np.pi * y)
    equations = {
        "u": "u*diff(u, x) + v*diff(u, y) + diff(p, x) = nu*laplacian(u)",
        "v": "u*diff(v, x) + v*diff(v, y) + diff(p, y) = nu*laplacian(v)",
        "p": "diff(u, x) + diff(v, y) = 0",
    }
    ranges, unknowns = {"x": (-0.5, 1), "y": (-0.5, 1.5)}, {"nu": {"guess": 0.5} | POSITIVE}
    problem = document(equations, "u v", ranges, unknowns, ({"x": 0, "y": 0}, "p = 0"))
    readings = noisy(points, np.c_[1 - wave.real, decay / (2 * np.pi) * wave.imag], rng)
    return SystemCase(
        problem, readings, {"nu": nu}, {"p": lambda x, y: (1 - np.exp(2 * decay * x)) / 2}
    )


def ring(rng: Generator, start: bool = True) -> SystemCase:
    """Advection and diffusion around a ring."""

    def solution(x: Array, t: Array) -> Array:
        return sum(np.sin(n * (x - 0.8 * t)) * np.exp(-0.05 * n**2 * t) / n for n in (1, 2))

    ranges, unknowns = {"x": (0, 2 * np.pi), "t": (0, 4)}, {"v": {}, "D": {"range": (0, 1)}}
    conditions = [{"periodic": "x"}, *[({"t": 0}, "u = sin(x) + sin(2*x)/2")] * start]
    equations = {"u": "diff(u, t) + v*diff(u, x) = D*diff(u, x, 2)"}
    points = rng.uniform(0, [np.pi, 4], (200, 2))  # half the ring has no readings
    readings = noisy(points, solution(*points.T), rng)
    problem = document(equations, "u", ranges, unknowns, *conditions)
    return SystemCase(problem, readings, {"v": 0.8, "D": 0.05}, {"u": solution})


def wall(rng: Generator) -> SystemCase:
    """Heat that enters a slab from a wall whose temperature is logged."""
    x, logged = np.linspace(0, 1, 201), np.linspace(0, 2, 41)
    warmth = Signal(1, logged, np.cumsum(np.r_[0, rng.normal(size=40)]))

    def slope(t: float, inner: Array) -> Array:
        return 0.3 * np.diff(np.r_[warmth(t), inner, inner[-2]], 2) / x[1] ** 2

    true = solved(slope, np.zeros(200), 2, method="LSODA", lband=1, uband=1, rtol=1e-7, atol=1e-9)
    points = np.array([(x[node], t) for node in (40, 100) for t in logged])
    conditions = ({"t": 0}, "u = 0"), ({"x": 0}, "u = wall"), ({"x": 1}, "diff(u, x) = 0")
    ranges = {"x": (0, 1), "t": (0, 2)}
    problem = document(
        {"u": "diff(u, t) = a*diff(u, x, 2)"}, "u", ranges, {"a": POSITIVE}, *conditions
    )
    problem["data"]["inputs"] = {"wall": "wall"}
    readings = noisy(points, true(logged)[[39, 99]].ravel(), rng)
    readings.inputs["wall"] = [warmth]
    return SystemCase(problem, readings, {"a": 0.3})


def from_file(name: str, problem: dict, truth: dict[str, float]) -> SystemCase:
    problem["data"]["path"] = Path(os.environ["FIELDGATE_TEST_DATA"]) / "fits" / name
    return SystemCase(problem, load_readings(EpinnProblem.model_validate(problem)), truth)


def flu(rng: Generator) -> SystemCase:
    equations = {"S": "diff(S, t) = -b*S*I/763", "I": "diff(I, t) = b*S*I/763 - g*I"}
    start = ({"t": 0}, "S = 762"), ({"t": 0}, "I = 1")
    problem = document(
        equations, "I", {"t": (0, 14)}, {k: {"guess": 1} | POSITIVE for k in "bg"}, *start
    )
    return from_file("flu1978.csv", problem, {"b": 1.664, "g": 0.444})


def lynx_hare(rng: Generator) -> SystemCase:
    equations = {"H": "diff(H, t) = a*H - b*H*L", "L": "diff(L, t) = d*H*L - c*L"}
    unknowns = {k: {"guess": v} | POSITIVE for k, v in zip("abcd", (1, 0.1, 1, 0.1), strict=True)}
    truth = {"a": 0.481, "b": 0.0248, "c": 0.926, "d": 0.0275}
    return from_file("lynx_hare.csv", document(equations, "H L", {"t": (0, 20)}, unknowns), truth)


def pinene(rng: Generator) -> SystemCase:
    rates = ("-(k1 + k2)*y1", "k1*y1", "k2*y1 - (k3 + k4)*y3 + k5*y5", "k3*y3", "k4*y3 - k5*y5")
    equations = {f"y{n}": f"diff(y{n}, t) = {rate}" for n, rate in enumerate(rates, 1)}
    start = [({"t": 0}, f"{name} = {100 * (name == 'y1')}") for name in equations]
    truth = {f"k{n}": 1e-5 * k for n, k in enumerate((5.926, 2.963, 2.047, 27.45, 3.998), 1)}
    unknowns = {name: {"guess": 1e-4} | POSITIVE for name in truth}
    problem = document(equations, " ".join(equations), {"t": (0, 36420)}, unknowns, *start)
    return from_file("pinene.csv", problem, truth)


SYSTEMS = {
    case.__name__: case
    for case in (
        *(lorenz, forced_lorenz, species, reaction_rate, source, kovasznay),
        *(chaos, stiff, source_2d, ring, wall),
    )
} | {"open_ring": lambda rng: ring(rng, start=False)}
MEASURED = {case.__name__: case for case in (flu, lynx_hare, pinene)}
