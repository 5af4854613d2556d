import pytest

from benchmarks.epinn.cases import EXAMPLES
from fieldgate.errors import FieldgateError
from fieldgate_training.epinn.schema import EpinnProblem
from fieldgate_training.generate import generate
from fieldgate_training.problem import read_problem
from fieldgate_training.train import train

UNKNOWNS = "unknowns = { kappa = {} }"


def condition(text):
    return UNKNOWNS, f"{UNKNOWNS}\nconditions = [{{ {text} }}]"


@pytest.fixture
def problem(tmp_path):
    return generate("poisson-1d", tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("constants", "constant", "physics.constant: unknown key"),
        ("kappa*", "kapa*", "physics.equation: the symbol 'kapa' is not declared"),
        ("kappa = {}", "kappa = {}, spare = {}", "physics.unknowns.spare: it is in neither"),
        ("kappa = {}", "kappa = { guess = -1, positive = true }", "physics.unknowns.kappa"),
        ("kappa = {}", "kappa = {}, x = {}", "'x' is declared twice"),
        ('solution = "u"', 'solution = "x"', "'x' is declared twice"),
        ('field = "u"', 'field = "height"', "height"),
        ('field = "u"', 'field = "x"', "a column of their own"),
        ('field = "u"', 'field = "u"\nvariables = { y = "x" }', "data.variables: 'y'"),
        ("readings.csv", "absent.csv", "cannot read .*absent.csv"),
        ("[-0.8, 0.7]", "[-0.8, 0.5]", r"coordinates.x.range: reading \d+ has x = 0\.[56]"),
        ("[-0.8, 0.7]", '[-0.8, 0.7], scale = "log"', "physics.coordinates.x: .* above zero"),
        ("kappa*tanh(u)", "kappa*log(u - 5)", "physics.equation: it has no finite value"),
        ("[data]", 'method = "adam"\n[data]', "method: "),
        ("[data]", "[joint]\nsteps = 5\n[data]", 'need method = "joint"'),
        ("[data]", "[sensor]\nrange = [0, 1]\n[data]", "sensor.range: reading"),
        ("[data]", "[decision]\nfalse_alarm = 1\n[data]", "decision.false_alarm"),
        ('solution = "u"', 'solution = ["u", "v"]', "physics.equation: there are 1 for 2"),
        ('field = "u"', 'field = { v = "u" }', "data.field: 'v' is not a solution"),
        ('field = "u"', 'field = "u"\ninputs = { w = "u" }', "data.inputs.w: it is in no"),
        ('field = "u"', 'field = "u"\nsigma = "x"', "data.sigma: line .* above zero"),
        ("kappa = {}", 'kappa = { varies = ["y"] }', "kappa.varies: 'y' is not a coordinate"),
        ("kappa = {}", "kappa = { guess = 2, range = [0, 1] }", "kappa: the guess lies outside"),
        (UNKNOWNS, UNKNOWNS + '\nderived = { r = "kappa*u" }', "physics.derived.r: it may hold"),
        ('[data]\npath = "readings.csv"\nfield = "u"', "", "data: unknowns need readings"),
        (*condition('periodic = "y"'), "conditions.0.periodic: 'y' is not a coordinate"),
        (*condition('at = { x = 0 }, equaton = "u = 0"'), "conditions.0.equaton: unknown key"),
        (*condition('at = { y = 0 }, equation = "u = 0"'), "conditions.0.at: 'y' is not a coord"),
        (*condition('at = { x = 2 }, equation = "u = 0"'), "conditions.0.at: x = 2 is outside"),
        (*condition('at = {}, equation = "u = 0"'), "conditions.0.at: it names no coordinate"),
        (*condition('at = { x = 0 }, equation = "kappa = 1"'), "conditions.0.equation: the sol"),
    ],
)
def test_a_fault_names_its_key_or_symbol_and_writes_nothing(problem, old, new, cause):
    problem.write_text(problem.read_text().replace(old, new, 1))
    with pytest.raises(FieldgateError, match=cause):
        train(problem, problem.with_name("out"))
    assert not problem.with_name("out").exists()


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda rows: rows[:1], "1 complete readings; this problem needs 2"),
        (lambda rows: [*rows, "0.1,-9999"], "reading 201 has u = -9999"),
        (lambda rows: [*rows, "0.1,inf"], "reading 201 has u = inf"),
        (lambda rows: [row.split(",")[0] + ",0.1" for row in rows], "is it stuck"),
    ],
)
def test_unusable_readings_are_named(problem, edit, cause):
    data = problem.with_name("readings.csv")
    header, *rows = data.read_text().split()
    data.write_text("\n".join([header, *edit(rows)]))
    with pytest.raises(FieldgateError, match=cause):
        train(problem, problem.with_name("out"))


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.stem)
def test_an_example_is_a_problem_file(path):
    assert read_problem(path, EpinnProblem).name == path.stem
