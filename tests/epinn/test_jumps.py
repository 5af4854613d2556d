"""Interfaces, steps, doses and held inputs are solved rightly, or refused."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from benchmarks.epinn.systems import SystemCase, document
from fieldgate.epinn.signals import Signal
from fieldgate.errors import InputError, ProblemError
from fieldgate_training.epinn.problem import equations, features
from fieldgate_training.epinn.problem.readings import Readings
from tests.epinn.fitting import assert_found, fit, one_equation

POSITIVE = {"positive": True}
ENDS = ({"x": 0}, "u = 0"), ({"x": 1}, "u = 100")
LAYERS = "(1 + (k - 1)*(1 + sign(x - 0.3))/2)"
TIMES = np.sort(np.random.default_rng(0).uniform(0, 50, 60))
DOSES = {
    "bell": "exp(-((t - 21.7)/1e-4)^2)/(1e-4*sqrt(pi))",
    "box": "(sign(t - 21.7) - sign(t - 21.7001))/2e-4",
    "triangle": "max(0, 1 - abs(t - 21.7)/1e-3)/1e-3",
    "long tails": "1e-5/pi/((t - 21.7)^2 + 1e-10)",
    "delta": "diff(sign(t - 21.7), t)/2",
}


def noisy(values, size):
    return values + np.random.default_rng(1).normal(0, size, len(values))


def wall():
    return one_equation(
        f"diff({LAYERS.replace('k', '20')}*diff(u, x), x) = 0", {"x": (0, 1)}, {}, *ENDS
    )


def dosed(dose):
    start = {"t": 0}, "u = 30"
    return one_equation(f"diff(u, t) = -0.1*u + 40*{dose}", {"t": (0, 50)}, {}, start)


def after_dose(t):
    return 30 * np.exp(-0.1 * t) + 40 * np.exp(-0.1 * (t - 21.7)) * (t > 21.7)


def test_a_wall_of_two_materials_keeps_its_flux():
    model = fit(wall())
    x = np.array([0.1, 0.2999, 0.3, 0.3001, 0.8])
    resistance = np.interp(x, [0, 0.3, 1], [0, 0.3, 0.335])
    np.testing.assert_allclose(model.predict(x).mean, 100 * resistance / 0.335, rtol=1e-6)


def two_layers_in_time(forward=False):
    """A mode of two layers with k = 1 and 4: a quarter wave in each, which meet at a node."""

    def exact(x, t):
        wave = np.pi / 0.6
        shape = np.where(x < 0.3, np.sin(wave * (x - 0.3)), np.sin(wave / 2 * (x - 0.3)) / 2)
        return shape * np.exp(-(wave**2) * t)

    start = "u = sin(pi/0.6*min(x - 0.3, 0)) + sin(pi/1.2*max(x - 0.3, 0))/2"
    sides = ({"x": 0}, "diff(u, x) = 0"), ({"x": 0.9}, "diff(u, x) = 0")
    equation = f"diff(u, t) = diff({LAYERS}*diff(u, x), x)"
    ranges, conditions = {"x": (0, 0.9), "t": (0, 0.06)}, (({"t": 0}, start), *sides)
    if forward:
        return one_equation(equation.replace("k", "4"), ranges, {}, *conditions)
    points = np.random.default_rng(2).uniform(0, [0.9, 0.06], (150, 2))
    values, unknowns = noisy(exact(*points.T), 0.003), {"k": {"guess": 2} | POSITIVE}
    return one_equation(equation, ranges, unknowns, *conditions, points=points, values=values)


def test_two_materials_in_time_give_their_constant():
    manifest = fit(two_layers_in_time()).manifest
    assert_found(manifest, {"k": 4}, within=0.02)
    assert not manifest.warnings


def test_two_materials_in_a_plane_give_their_constant():
    x, y = (points := np.random.default_rng(2).uniform(0, 1, (200, 2))).T
    value, flux = np.sinh(0.3 * np.pi), np.cosh(0.3 * np.pi)
    beyond = value * np.cosh(np.pi * (x - 0.3)) + flux / 4 * np.sinh(np.pi * (x - 0.3))
    values = np.where(x < 0.3, np.sinh(np.pi * x), beyond) * np.sin(np.pi * y)
    sides = [({axis: side}, "u = 0") for axis, side in (("x", 0), ("y", 0), ("y", 1))]
    ranges = dict.fromkeys("xy", (0, 1))
    case = one_equation(
        f"div({LAYERS}*grad(u)) = 0",
        ranges,
        {"k": POSITIVE},
        *sides,
        points=points,
        values=noisy(values, 0.01),
    )
    assert_found(fit(case).manifest, {"k": 4}, within=0.03)


@pytest.mark.parametrize("dose", DOSES.values(), ids=DOSES)
def test_a_dose_of_any_shape_is_not_stepped_over(dose):
    np.testing.assert_allclose(fit(dosed(dose)).predict(TIMES).mean, after_dose(TIMES), rtol=1e-3)


@pytest.mark.parametrize(
    "dose", ["exp(-((t - 21.7)/1e-11)^2)/1e-11", "1e11*(sign(t - 21.7) - sign(t - 21.7 - 1e-11))"]
)
def test_a_dose_that_is_too_narrow_is_refused(dose):
    with pytest.raises(ProblemError, match="too narrow"):
        fit(dosed(dose))


def test_a_ratio_of_species_that_start_at_zero_is_no_narrow_term():
    equations = {"a": "diff(a, t) = -a", "b": "diff(b, t) = a - b", "c": "diff(c, t) = a - 1e5*c"}
    equations["y"] = "y = 100*b/(a + b)"
    starts = ({"t": 0}, "a = 1"), ({"t": 0}, "b = 0"), ({"t": 0}, "c = 0")
    stated = document(equations, "", {"t": (0, 2)}, {}, *starts)
    model = fit(SystemCase(stated, Readings(np.empty((0, 1)), np.empty((0, 0))), {}))
    assert model.predict([[1.0]]).solutions["y"].mean == pytest.approx([50], rel=1e-3)


def rising(equation):
    return one_equation(equation, {"t": (0, 50)}, {}, ({"t": 0}, "u = 0"))


@pytest.mark.parametrize(
    "equation",
    [
        "(1 + 40*exp(-((u - 43.7)/1e-4)^2)/1e-4)*diff(u, t) = 2",
        "diff(u, t) = 2/(1 + 100*(sign(u - 43.7) - sign(u - 43.9)))",
    ],
)
def test_a_narrow_function_of_the_solution_is_not_stepped_over(equation):
    with pytest.raises(ProblemError, match="stepped over it"):
        fit(rising(equation))


@pytest.mark.parametrize(
    ("equation", "last"),
    [
        ("(20 + 19*sign(u - 43.7))*diff(u, t) = 2", 43.7 + (100 - 43.7) / 39),
        ("diff(u, t) = 2 - 4*sqrt(max(u - 43.7, 0))", 43.95),
    ],
    ids=["a step", "a weir"],
)
def test_a_threshold_of_the_solution_is_solved(equation, last):
    assert fit(rising(equation)).predict([50]).mean == pytest.approx(last, rel=1e-5)


def test_a_ratio_of_solutions_that_start_at_zero_is_no_narrow_term():
    equations = {"u": "diff(u, t) = cos(t)", "share": "share = u/(2 + u)"}
    case = rising("")
    case.document = document(equations, "", {"t": (0, 50)}, {}, ({"t": 0}, "u = 0"))
    share = fit(case).predict([1]).solutions["share"].mean
    assert share == pytest.approx(np.sin(1) / (2 + np.sin(1)), rel=1e-5)


def test_repeated_doses_give_their_size():
    values = sum(50 * np.exp(-0.2 * (TIMES - at)) * (at < TIMES) for at in range(4, 50, 8))
    equation = "diff(u, t) = -k*u + D*exp(-(cos(pi*t/8)*8/pi/0.002)^2)/(0.002*sqrt(pi))"
    unknowns, start = {"k": POSITIVE, "D": {}}, ({"t": 0}, "u = 0")
    case = one_equation(
        equation, {"t": (0, 50)}, unknowns, start, points=TIMES, values=noisy(values, 0.5)
    )
    assert_found(fit(case).manifest, {"k": 0.2, "D": 50}, within=0.02)


def test_a_step_at_an_unknown_time_is_found():
    values = 5 * (1 - np.exp(-(TIMES - 12.3) / 9)) * (TIMES > 12.3)
    case = one_equation(
        *("tau*diff(u, t) = K*(1 + sign(t - t0))/2 - u", {"t": (0, 50)}),
        *({"K": {}, "tau": POSITIVE, "t0": {"guess": 10}}, ({"t": 0}, "u = 0")),
        points=TIMES,
        values=noisy(values, 0.05),
    )
    assert_found(fit(case).manifest, {"K": 5, "tau": 9, "t0": 12.3}, within=0.04)


def test_a_narrow_start_in_space_keeps_its_mass():
    t = np.linspace(0.05, 1, 40)
    start = {"t": 0}, "u = exp(-((x - 0.137)/0.001)^2)/(0.001*sqrt(pi))"
    case = one_equation(
        *("diff(u, t) = a*diff(u, x, 2)", {"x": (-1, 1), "t": (0, 1)}),
        *({"a": {"guess": 0.03} | POSITIVE}, start, ("boundary", "u = 0")),
        points=np.c_[np.full(40, 0.287), t],
        values=noisy(np.exp(-(0.15**2) / (0.04 * t)) / np.sqrt(0.04 * np.pi * t), 0.01),
    )
    assert_found(fit(case).manifest, {"a": 0.01}, within=0.01)


@pytest.mark.parametrize(
    ("equation", "ranges", "cause"),
    [
        ("div((2 + sign(x^2 + y^2 - 0.25))*grad(u)) = 1", "xy", "at a known value of one coord"),
        ("diff((2 + sign(u - 0.1))*diff(u, x), x) = 1", "x", "at a known value of one coord"),
        ("diff(u, x, 2) = sign(u - 0.1)", "x", "depends on an unknown or a solution"),
        ("(2 + sign(x))*diff(u, x, 2) + diff(sign(x)*u, x) = 1", "x", "no one meaning"),
    ],
)
def test_a_jump_that_cannot_be_solved_is_refused(equation, ranges, cause):
    with pytest.raises(ProblemError, match=cause):
        fit(one_equation(equation, dict.fromkeys(ranges, (-1, 1)), {}, ("boundary", "u = 0")))


@pytest.mark.parametrize(
    "case", [wall(), two_layers_in_time(forward=True)], ids=["wall", "in time"]
)
def test_the_check_sees_an_interface_that_the_fit_lost(monkeypatch, case):
    monkeypatch.setattr(equations.Equations, "_interfaces", lambda self: set())
    with pytest.raises(ProblemError, match="does not satisfy it"):
        fit(case)


def test_the_check_sees_a_dose_that_the_fit_lost(monkeypatch):
    blind = [features.Features(np.empty(0), np.empty(0))]
    monkeypatch.setattr(features.FeatureFinder, "__call__", lambda self, constants: blind)
    with pytest.raises(ProblemError, match="does not satisfy it"):
        fit(dosed("exp(-((t - 21.7)/0.003)^2)/(0.003*sqrt(pi))"))


def driven(hold, declared="w"):
    """A lag behind a logged input, by SciPy's own simulation."""
    t = np.arange(80.0)
    drive = np.random.default_rng(3).normal(size=27).repeat(3)[:80]
    applied = np.roll(drive, -1) if hold == "before" else drive
    values = signal.lsim(([2], [5, 1]), applied, t, interp=not hold)[1]
    unknowns = {"K": {}, "tau": POSITIVE}
    equation, start = "tau*diff(u, t) = K*w - u", ({"t": 0}, "u = 0")
    case = one_equation(
        equation, {"t": (0, 79)}, unknowns, start, points=t, values=noisy(values, 0.02)
    )
    case.document["data"]["inputs"] = {"w": declared}
    case.readings = replace(case.readings, inputs={"w": [Signal(0, t, drive)]})
    return case


@pytest.mark.parametrize("hold", [False, True, "before"])
def test_the_readings_choose_whether_an_input_is_held(hold):
    manifest = fit(driven(hold)).manifest
    assert manifest.holds == {"w": hold}
    assert_found(manifest, {"K": 2, "tau": 5}, within=0.03)
    assert not manifest.warnings


def test_a_stated_hold_is_kept():
    manifest = fit(driven(True, {"column": "w", "hold": False})).manifest
    assert manifest.holds == {"w": False}
    assert manifest.warnings


def test_check_refuses_an_input_that_is_not_that_of_training():
    case = driven(True)
    model = fit(case)
    (drive,) = case.readings.inputs["w"]
    table = {"t": drive.at, "u": case.readings.values, "w": drive.values.copy()}
    assert sum(each.decision == "accepted" for each in model.check(table)) > 75
    table["w"][40] += 1
    for call in (model.check, model.predict):
        with pytest.raises(InputError, match=r"'w' is .* at t = 40, which differs from the input"):
            call(table)
