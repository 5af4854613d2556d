"""Grids and readings as spreadsheets, pandas, R and instruments save them."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldgate.errors import InputError, TooLargeError
from fieldgate.readers.fields import read_fields
from fieldgate.readers.grids import parse_grid
from tests.readers.columns import parse_columns, read_columns, saved_as_csv
from tests.readers.seeded import seeded

NAN = np.nan
DIALECTS = [(",", "."), (", ", "."), *((s, m) for s in (";", "\t", " ", "   ") for m in ".,")]
TITLES = ["", "Pressure at 25 °C, run 7", "# rig 4\n# gain 2", "Exported{s}2024-05-01\nRun{s}12"]


def unknown_grid(body):
    """As training reads it, without knowing its size."""
    with saved_as_csv(body) as path:
        (grid,) = read_fields(path, None)[:]
    return grid


@st.composite
def saved(draw, values, header):
    """The rows as text, in one of the ways that people save them."""
    separator, mark = draw(st.sampled_from(DIALECTS))
    rows = [[f"{value:.4f}".replace(".", mark) for value in row] for row in values]
    index = draw(st.sampled_from([None, "{}", "row{}"]))
    if index:
        first = draw(st.integers(0, 1))
        rows = [[index.format(first + i), *row] for i, row in enumerate(rows)]
        header = header and ["" if separator.strip(" ") else "id", *header]
    if draw(st.booleans()):
        rows = [[f'"{cell}"' for cell in row] for row in rows]
    ending = draw(st.sampled_from(["", separator]))
    lines = [separator.join(row) + ending for row in ([header] if header else []) + rows]
    lines.insert(draw(st.integers(0, len(lines))), draw(st.sampled_from(["", "  ", separator * 2])))
    text = "\n".join([draw(st.sampled_from(TITLES)).format(s=separator), *lines])
    text = text.replace("\n", draw(st.sampled_from(["\n", "\r\n", "\r"])))
    return text.encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "cp1252"])))


@seeded
@given(st.data(), st.integers(4, 9), st.integers(4, 9), st.sampled_from([None, "V{}", "{}"]))
def test_a_grid_is_the_same_however_it_is_saved(data, rows, cols, title):
    grid = np.random.default_rng(rows * cols).normal(0, 800, (rows, cols)).round(4)
    body = data.draw(saved(grid, title and [title.format(col) for col in range(cols)]))
    np.testing.assert_array_equal(parse_grid(body, grid.shape), grid)
    np.testing.assert_array_equal(unknown_grid(body), grid)


@seeded
@given(st.data(), st.permutations(["r_m", "t_day", "s", "spare"]), st.booleans())
def test_readings_are_the_same_however_they_are_saved(data, names, capitals):
    values = np.random.default_rng(0).normal(0, 800, (6, 4)).round(4)
    body = data.draw(saved(values, [name.upper() if capitals else name for name in names]))
    for name, column in parse_columns(body, ["s", "r_m", "t_day"]).items():
        np.testing.assert_array_equal(column, values[:, names.index(name)])


@seeded
@given(st.lists(st.sampled_from([*'0112,,;\t \n\n."#x', "nan", "\n0,", "\n1,"]), max_size=30))
def test_any_text_gives_numbers_or_an_input_error(pieces):
    body = "".join(pieces).encode()
    with suppress(InputError):
        assert parse_grid(body, (2, 2)).shape == (2, 2)
    with suppress(InputError):
        assert unknown_grid(body).size
    with suppress(InputError):
        assert parse_columns(b"x,y\n" + body, ["x"])["x"].size


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#N/A,2,NaN\n,5,NA\n7,inf,−9", [[NAN, 2, NAN], [NAN, 5, NAN], [7, np.inf, -9]]),
        ("1.5,2,3\n,,\n7,8,9", [[1.5, 2, 3], [NAN] * 3, [7, 8, 9]]),
        ("1.5,2,\n4,5,\n7,8,", [[1.5, 2, NAN], [4, 5, NAN], [7, 8, NAN]]),
        ("0,1,2\n1,5,5\n2,5,5", [[0, 1, 2], [1, 5, 5], [2, 5, 5]]),
        ("0,1,2\n1.5,2,3\n,,\n7,8,9", [[1.5, 2, 3], [NAN] * 3, [7, 8, 9]]),
        ("3\n" + "5,5,5\n" * 3 + "\nMax,5", [[5] * 3] * 3),
        ("1,250;2,500;3,750\n" * 3, [[1.25, 2.5, 3.75]] * 3),
        ('"V1" "V2" "V3"\n"1" 5 5 5\n"2" 5 5 5\n"3" 5 5 5', [[5] * 3] * 3),
    ],
    ids=[
        "gaps",
        "empty row",
        "empty column",
        "counting data",
        "numbered",
        "footer",
        "semicolons",
        "R",
    ],
)
def test_grids_with_a_known_shape(text, expected):
    np.testing.assert_array_equal(parse_grid(text.encode(), (3, 3)), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("a,b,c", "no row of numbers"),
        ("0;1;2\n" * 2, "only a header"),
        ("5,5,5\n5,5\n5,5,5", "line 2 has 2 cells"),
        ("5,5,5\n5,5,5,5\n5,5,5", "line 2 has 4 cells"),
        ("5,5,5\n5,TRUE,5\n5,5,5", "line 2, column 2 is not a number"),
        ("5,5,5\n5,1_0,5\n5,5,5", "not a number"),
        ("0.1,0.2,0.3\n" + "5,5,5\n" * 3, "only if it is text or a consecutive index"),
        ("0,5,5,5\n2,5,5,5\n4,5,5,5", "3×4, and the model needs 3×3"),
        (",0,1\n0,5,5\n1,5,5", "2×2, and the model needs 3×3"),
        ("0,5,5,\n1,5,5,\n2,5,5,", "either could be the extra one"),
        ("V1,V10,V2\n" + "5,5,5\n" * 3, "out of order"),
        ("101,325\t5\t5\n" * 3, "decimals or thousands"),
        ("1.234;5,5;5\n" * 3, "one decimal mark"),
        ('"1,234.5",5,5\n5,5,5\n5,5,5', "thousands separator"),
        ("5,5,5\n" * 6, "holds 2 grids of 3×3; send one"),
        ("5\0,\0", "not UTF-8"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_grid(text.encode(), (3, 3))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,1,2\n5,5,5\n7,7,7", "index or readings"),
        (",.1,.2\n.1,5,5\n.2,5,5", "coordinates"),
        ("0.95,,\n5,5,5\n7,7,7", "could hold details"),
    ],
)
def test_without_a_shape_more_is_ambiguous(text, cause):
    with pytest.raises(InputError, match=cause):
        unknown_grid(text.encode())


def test_a_huge_table_is_refused_unread():
    with pytest.raises(TooLargeError):
        parse_grid(b"1," * 10**6, (32, 32))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("t,T\n1,300\n2,310", {"T": [300, 310], "t": [1, 2]}),
        ("# x u\n0.5 1\n# pause\n1.5 2", {"x": [0.5, 1.5], "u": [1, 2]}),
        ("r (m);note\nm;\n0,5;ok, dry\n;wet", {"r_m": [0.5, NAN]}),
        ("x\n0,5\n1,25", {"x": [0.5, 1.25]}),
        ('"x" "u"\n"1" 0.5 7\n"2" 1.5 8', {"x": [0.5, 1.5], "u": [7, 8]}),
        ("u against x\nx u\n1 2\n3 4", {"x": [1, 3], "u": [2, 4]}),
        ("x,tags,u\n1,a;b,2", {"x": [1], "u": [2]}),
    ],
)
def test_columns(text, expected):
    np.testing.assert_equal(parse_columns(text.encode(), list(expected)), expected)


@pytest.mark.parametrize(
    ("text", "names", "cause"),
    [
        ("1,2\n3,4", ["x"], "no header"),
        ("x,y\n1,2", ["x", "u"], "no column is named 'u'; found 'x', 'y'"),
        ("x,x\n1,2", ["x"], "could be"),
        ("t,u\n1,2", ["t", "T"], "one column each"),
        ("x,u\n", ["x"], "no readings"),
        ("x,u\n0,5,1,5", ["x", "u"], "line 2 has 4 cells"),
        ("x,u\n1,2\nu,x\n3,4", ["x"], "line 3 names other columns"),
        ("well,u\n#1,2\nB,3", ["u"], "a comment or a reading"),
        ("x,u\n1,2\n3,dry", ["u"], "line 3, column 2 is not a number"),
        ("x\x1b[2J,u\n1,2", ["x"], r"\\x1b"),
    ],
)
def test_bad_columns_are_named(text, names, cause):
    with pytest.raises(InputError, match=cause):
        parse_columns(text.encode(), names)


@pytest.mark.parametrize(
    ("name", "shape", "columns"),
    [("mt_bruno_elevation.csv", (25, 24), range(1, 25)), ("volcano.csv", (87, 61), None)],
)
def test_grids_from_pandas_and_r(outside, name, shape, columns):
    path = outside / "formats" / name
    expected = np.loadtxt(path, delimiter=",", skiprows=1, usecols=columns)
    for known in (shape, None):
        np.testing.assert_array_equal(read_fields(path, known)[:], [expected])


def test_an_instrument_export_with_tabs_and_decimal_commas(outside):
    path = outside / "formats" / "davis_decimal_comma.txt"
    expected = np.loadtxt(path.read_text().replace(",", ".").splitlines())
    np.testing.assert_array_equal(read_fields(path, None)[:], [expected])


def test_measured_readings(outside):
    path = outside / "pumping_dalem.csv"
    found = read_columns(path, ["r_m", "t_day", "drawdown_m"])
    np.testing.assert_array_equal(
        np.column_stack(list(found.values())), np.loadtxt(path, delimiter=",", skiprows=1)
    )


@pytest.mark.parametrize("comma", ["  ,", "\t,", " , ", ", "])
@pytest.mark.parametrize("above", ["", "\ufeff", "# a comment\n"])
def test_padding_around_commas_makes_no_decimals(comma, above):
    grid = np.random.default_rng(0).integers(100, 999, (8, 8))
    text = above + "\n".join(comma.join(map(str, row)) for row in grid)
    np.testing.assert_array_equal(parse_grid(text.encode(), (8, 8)), grid)


def test_a_decimal_comma_needs_no_zero_before_it():
    assert parse_grid(b",5\t,25\n,75\t,5\n", (2, 2)).tolist() == [[0.5, 0.25], [0.75, 0.5]]
