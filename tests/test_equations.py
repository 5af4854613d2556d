import pytest
import sympy
import torch

from fieldgate.errors import ProblemError
from fieldgate_training.equations.in_torch import evaluate
from fieldgate_training.equations.language import FUNCTIONS, Language

LANGUAGE = Language(["x", "y", "t"], ["u", "a"], ["k"], {"Q": 2.5})
x, y, t, u, a, k = (LANGUAGE.symbols[name] for name in "xytuak")


def parse(text, language=LANGUAGE):
    return language.parse(text, "physics.equation")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("diff(u, t) = k*laplacian(u)", u.diff(t) - k * (u.diff(x, 2) + u.diff(y, 2))),
        ("-div(a*grad(u)) = 1", -(a * u.diff(x)).diff(x) - (a * u.diff(y)).diff(y) - 1),
        ("diff(u, x, y) = diff(u, x, 2)", u.diff(x, y) - u.diff(x, 2)),
        ("diff(u^2/2, x) = Q", u * u.diff(x) - 2.5),
        ("-u^2 = 2^3^2*x**2", -(u**2) - 512 * x**2),
        ("u² − x\n = sin(pi*y)", u**2 - x - sympy.sin(sympy.pi * y)),
    ],
)
def test_text_means_what_it_says(text, expected):
    assert sympy.expand(parse(text).doit() - expected) == 0


def test_a_flux_stays_in_one_piece():
    assert sympy.Derivative(a * sympy.Derivative(u, x), x) in parse("div(a*grad(u)) = 0").args


@pytest.mark.parametrize(
    "name", ["S", "E", "I", "N", "gamma", "lambda", "lambda_", "µ", "pi", "sin"]
)
def test_a_symbol_may_have_any_name(name):
    language = Language(["x"], ["u"], [name])
    residual = parse(f"{name}*u = sin(x)", language)
    assert residual.diff(language.symbols[name]) == language.symbols["u"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("u + 1", "exactly one '='"),
        ("u == 1", "exactly one '='"),
        ("u = ", "cannot read"),
        ("2 u = (1", "cannot read '2 u'"),
        ("u = kappa", "'kappa' is not declared"),
        ("u = bessel(x)", r"bessel\(\) is not a function"),
        ("u = sin(x, y)", "does not take 2"),
        ("diff(u, k) = 0", "takes coordinates"),
        ("diff(u, x, 3) = 0", "second order"),
        ("diff(laplacian(u), x) = 0", "second order"),
        ("grad(u) = 0", "is a vector"),
        ("div(u) = 0", "takes a vector"),
        ("u = 1/0", "not a finite real"),
        ("u = sqrt(-1)", "not a finite real"),
        ("u = 9^9^9", "range"),
        ("u = x.real", "not part of the equation language"),
        ("u = 'text'", "not part of the equation language"),
        ("u = " + "x + " * 600 + "x", "at most 2000"),
    ],
)
def test_a_fault_names_its_key_and_cause(text, cause):
    with pytest.raises(ProblemError, match=f"^physics.equation: .*{cause}"):
        parse(text)


def test_text_is_never_run(tmp_path):
    mark = tmp_path / "mark"
    with pytest.raises(ProblemError):
        parse(f"u = open({str(mark)!r}, 'w')")
    assert not mark.exists()


def test_a_name_is_declared_once():
    with pytest.raises(ProblemError, match="'x' is declared twice"):
        Language(["x"], ["u"], constants={"x": 1})


@pytest.mark.parametrize("name", FUNCTIONS)
def test_torch_agrees_with_sympy_on_each_function_and_its_derivative(name):
    arguments = "x, 0.5" if name in ("atan2", "max", "min") else "x"
    expr, at = parse(f"{name}({arguments}) = 0"), 1.3 if name == "acosh" else 0.3
    for each in (expr, expr.diff(x)):
        value = evaluate(each, lambda _: torch.tensor(at, dtype=torch.float64))
        assert float(value) == pytest.approx(float(each.subs(x, at)))
