"""A wrong equation gets a wide interval and a warning, or no model at all."""

import numpy as np
import pytest

from benchmarks.epinn.cases import Case
from benchmarks.epinn.systems import document, solved
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.joint import adam
from fieldgate_training.epinn.problem.readings import Readings
from tests.epinn.fitting import assert_found, case_of, fit, one_equation

POSITIVE = {"positive": True}


@pytest.mark.parametrize(
    ("name", "seed", "factor", "cure"),
    [
        ("poisson-1d", 0, 1.05, "smaller"),
        ("poisson-1d", 0, 0.95, "larger"),
        ("diffusion-reaction-2d", 0, 1.05, "smaller"),
        ("diffusion-reaction-2d", 308, 1.05, "smaller"),  # only the quietest readings show it
    ],
)
def test_a_source_that_is_5_percent_off_is_named_and_allowed_for(name, seed, factor, cure):
    case = case_of(name, ("= ", f"= {factor}*("), seed=seed)
    case.document["physics"]["equation"] += ")"
    manifest = fit(case).manifest
    kappa = manifest.parameters["kappa"]
    assert kappa.lower < case.truth["kappa"] < kappa.upper
    assert any("its source term" in each and cure in each for each in manifest.warnings)


def test_a_small_term_left_out_widens_the_interval():
    case = case_of("duffing", ("+ b*u^3", ""), unknowns={"c": {}, "k": {}, "F": {}})
    manifest = fit(case).manifest
    assert "does not fully explain" in manifest.warnings[0]
    assert manifest.fit.widening > 5
    assert manifest.fit.coverage > 0.9
    assert abs(manifest.parameters["F"].mean - 0.8) < 2 * manifest.parameters["F"].std


def test_a_large_term_left_out_is_refused():
    with pytest.raises(ProblemError, match="does not explain the readings"):
        fit(case_of("poisson-1d", ("+ kappa*tanh(u)", ""), unknowns={}))


def test_a_misfit_that_is_each_sensors_own_is_not_blamed_on_the_equation():
    rng = np.random.default_rng(0)
    x, t = np.meshgrid(np.linspace(1, 2, 16), np.linspace(0, 3, 20), indexing="ij")

    def fitted(offsets):
        values = x * np.exp(-t) + offsets + rng.normal(0, 0.02, x.shape)
        readings = {"points": np.c_[x.ravel(), t.ravel()], "values": values.ravel()}
        ranges, unknowns = {"x": (1, 2), "t": (0, 3)}, {"a": {}, "k": {}}
        return fit(one_equation("u = a*x*exp(-k*t)", ranges, unknowns, **readings)).manifest

    manifest = fitted(rng.normal(0, 0.2, (16, 1)))
    assert_found(manifest, {"a": 1, "k": 1}, within=0.2)
    assert "does not fully explain" in manifest.warnings[0]
    with pytest.raises(ProblemError, match="does not explain the readings"):
        fitted(0.28 * np.sin(2 * np.pi * x))


def test_conditions_that_contradict_each_other_are_refused():
    conditions = [{"at": {"t": 0}, "equation": f"u = {start}"} for start in (80, 40)]
    with pytest.raises(ProblemError, match=r"physics.conditions.\d.equation|does not explain"):
        fit(case_of("decay", conditions=conditions))


@pytest.mark.parametrize(
    ("name", "edit", "unknowns", "named"),
    [
        ("poisson-1d", ("kappa", "a*b"), {"a": {}, "b": {}}, "a and b"),
        ("spring", ("diff", "m*diff"), dict.fromkeys("mck", POSITIVE), "m and c and k"),
    ],
)
def test_unknowns_that_trade_off_are_named(name, edit, unknowns, named):
    with pytest.raises(ProblemError, match=f"cannot determine {named}"):
        fit(case_of(name, edit, unknowns=unknowns))


def test_a_trade_off_leaves_the_other_unknowns_and_what_it_does_determine():
    unknowns = {"k": {}, "room": {}, "draught": {}}
    case = case_of("decay", ("room", "room - draught"), unknowns=unknowns)
    case.document["physics"]["derived"] = {"felt": "room + draught"}
    manifest = fit(case).manifest
    assert_found(manifest, {"k": 0.8}, within=0.02)
    assert manifest.derived["felt"].lower < 20 < manifest.derived["felt"].upper < 21
    for name in ("room", "draught"):
        assert manifest.parameters[name].unbounded == ["below", "above"]
        assert any(f"cannot determine {name}: any value" in each for each in manifest.warnings)


def test_a_trade_off_is_refused_though_rounding_limits_its_errors():
    with pytest.raises(ProblemError, match="cannot determine a and b"):
        fit(case_of("poisson-1d", ("kappa", "a*b"), seed=5, unknowns={"a": {}, "b": {}}))


def swallowed_drug(ka, ke):
    """Exchanging the two rates, and changing the volume to match, gives the very same curve."""
    t = np.geomspace(0.25, 24, 12)
    noise = np.random.default_rng(0).normal(0, 0.05, len(t))
    values = 4 * (np.exp(-0.15 * t) - np.exp(-1.2 * t)) + noise
    equations = {"A": "diff(A, t) = -ka*A", "C": "diff(C, t) = ka*A/V - ke*C"}
    unknowns = {"ka": ka | POSITIVE, "ke": ke | POSITIVE, "V": POSITIVE}
    start = ({"t": 0}, "A = 105"), ({"t": 0}, "C = 0")
    problem = document(equations, "C", {"t": (0, 24)}, unknowns, *start)
    return Case(problem, Readings(t[:, None], values), {"ka": 1.2, "ke": 0.15, "V": 30})


def test_unknowns_that_can_change_places_are_refused_without_guesses():
    with pytest.raises(ProblemError, match="cannot determine which is which of ka and ke"):
        fit(swallowed_drug({}, {}))


@pytest.mark.parametrize(
    ("ka", "ke", "warned"),
    [({"guess": 0.11}, {"guess": 0.1}, True), ({"range": (0.5, 5)}, {}, False)],
    ids=["guesses", "a range"],
)
def test_guesses_or_a_range_say_which_is_which(ka, ke, warned):
    case = swallowed_drug(ka, ke)
    manifest = fit(case).manifest
    assert_found(manifest, case.truth, within=0.1)
    assert any("can change places" in each for each in manifest.warnings) == warned


def test_an_unknown_that_the_readings_never_feel_is_named():
    case = case_of("theis")
    physics = case.document["physics"]
    physics["unknowns"]["far"] = {}
    physics["conditions"][1]["equation"] = "s = far"
    manifest = fit(case).manifest
    assert_found(manifest, case.truth, within=0.04)
    assert [each for each in manifest.warnings if "cannot determine far:" in each]


@pytest.mark.parametrize(("factor", "cause"), [(0, "collapsed"), (np.nan, "not finite|no finite")])
def test_a_collapsed_or_non_finite_fit_is_never_exported(monkeypatch, factor, cause):
    def ruined(model, imposed, start):
        head = np.zeros((model.network.widths[-2] + 1, 3))
        return adam.Trained(factor * start.numpy(), head, np.ones(1))

    monkeypatch.setattr(adam, "minimise_jointly", ruined)
    case = case_of("poisson-1d")
    case.document["method"] = "joint"
    with pytest.raises(ProblemError, match=cause):
        fit(case)


@pytest.mark.parametrize("rise", [3, 30], ids=["two readings", "one reading"])
def test_the_start_of_a_short_series_is_evidence_and_no_outlier(rise):
    t = np.array([0, 0.3, 1, 2, 3, 5, 7, 9, 12, 18, 24])
    values = 9 * (np.exp(-0.1 * t) - np.exp(-rise * t)) + np.random.default_rng(0).normal(
        0, 0.05, 11
    )
    with pytest.raises(ProblemError, match="does not explain the readings"):
        fit(
            one_equation(
                "diff(u, t) = -k*u", {"t": (0, 24)}, {"k": POSITIVE}, points=t, values=values
            )
        )


def test_a_forecast_does_not_lead_the_search_astray():
    def slope(t, u):
        return [0.6 * u[0] - 0.03 * u[0] * u[1], 0.02 * u[0] * u[1] - 0.8 * u[1]]

    t = np.arange(18.0)
    values = solved(slope, [25, 6], 18)(t).T * np.random.default_rng(0).normal(1, 0.08, (18, 2))
    equations = {"H": "diff(H, t) = a*H - b*H*L", "L": "diff(L, t) = d*H*L - c*L"}
    problem = document(equations, "H L", {"t": (0, 30)}, dict.fromkeys("abcd", POSITIVE))
    manifest = fit(Case(problem, Readings(t[:, None], values), {})).manifest
    assert_found(manifest, {"a": 0.6, "b": 0.03, "c": 0.8, "d": 0.02}, within=0.15)


def test_the_equation_is_not_imposed_in_a_hole():
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (400, 2))
    points = points[np.hypot(*points.T) > 0.45]
    r = np.hypot(*points.T)
    values = 5 * np.log(r) - 12.5 * r**2 + rng.normal(0, 0.15, len(r))
    ranges = dict.fromkeys("xy", (-1, 1))
    model = fit(
        one_equation("-k*laplacian(u) = 100", ranges, {"k": POSITIVE}, points=points, values=values)
    )
    assert_found(model.manifest, {"k": 2}, within=0.03)
    assert "no readings in a region where x is -0." in model.manifest.warnings[-1]
    assert model.predict([[0, 0], [0.7, 0.3]]).extrapolated.tolist() == [True, False]


def test_a_search_that_fails_asks_for_guesses():
    x = np.random.default_rng(0).uniform(0, 100, 60)
    values = np.sin(31.7 * x) * np.sin(7.3 * x)
    case = one_equation(
        "u = sin(a*x)*sin(b*x)", {"x": (0, 100)}, {"a": {}, "b": {}}, points=x, values=values
    )
    with pytest.raises(ProblemError, match=r"search may have failed.*Give each unknown a guess"):
        fit(case)


def test_a_fit_that_follows_its_readings_but_predicts_none_is_refused():
    x = np.linspace(-1, 1, 17)
    equation = "u = " + " + ".join(f"c{power}*x^{power}" for power in range(13))
    unknowns = {f"c{power}": {} for power in range(13)}
    case = one_equation(equation, {"x": (-1, 1)}, unknowns, points=x, values=1 / (1 + 25 * x**2))
    with pytest.raises(ProblemError, match="a fit to all the others misses each one"):
        fit(case)
