"""JSON that is read in slices means what it means when it is read whole."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldgate.errors import InputError
from fieldgate.readers import long_lists
from fieldgate.readers.fields import read_fields
from fieldgate.readers.files import open_file
from fieldgate.readers.jsons import parse_json
from fieldgate.readers.numbers import as_numbers
from tests.readers.seeded import seeded

DOCUMENT = json.dumps(
    {
        "id": "a: [1]",
        "inputs": [{"data": [[1.5, None], [3, 4], [5, 6], [7, 8]]}, {"data": list(range(12))}],
        "fields": np.arange(24).reshape(4, 2, 3).tolist(),
    }
).encode()


@pytest.fixture(scope="module")
def short_slices():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(long_lists, "SLICE_BYTES", 6)
        patch.setattr(long_lists, "SHORTEST_LIST", 10)
        yield


def in_slices(text):
    slices = long_lists.parse_in_slices(text, parse_json, len(text))
    count = 0
    while True:
        try:
            next(slices)
            count += 1
        except StopIteration as finished:
            return finished.value, count


def assert_same(sliced, whole):
    if isinstance(sliced, np.ndarray):
        np.testing.assert_array_equal(sliced, as_numbers(whole), strict=True)
    elif isinstance(sliced, dict | list):
        assert type(sliced) is type(whole) and len(sliced) == len(whole)
        for key in sliced if isinstance(sliced, dict) else range(len(sliced)):
            assert_same(sliced[key], whole[key])
    else:
        assert sliced == whole


def test_every_long_list_becomes_an_array(short_slices):
    document, slices = in_slices(DOCUMENT)
    assert document["fields"].shape == (4, 2, 3) and slices > 10
    assert [each["data"].shape for each in document["inputs"]] == [(4, 2), (12,)]
    assert_same(document, parse_json(DOCUMENT))


@seeded
@given(
    st.lists(
        st.tuples(
            st.integers(0, len(DOCUMENT) - 1),
            st.sampled_from([b"", *(bytes([mark]) for mark in b'[]{},:"\\ 1'), b"true", b",]"]),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_a_damaged_text_is_refused_or_read_as_it_is_whole(short_slices, edits):
    text = DOCUMENT
    for place, new in edits:
        text = text[:place] + new + text[place + 1 :]
    try:
        document, _ = in_slices(text)
    except InputError:
        return
    assert_same(document, parse_json(text))


@pytest.mark.parametrize(
    "text",
    [
        b'{"a": [1, 2, 3, 4, 5, 6, 7,]}',
        b'{"a": [[1, 2], [3, 4], [5, 6], [7]]}',
        b'{"a": "b: [1, 2, 3, 4, 5, 6, 7]"}',
        b'{"a": [1, 2, 3, 4, 5, 6, true]}',
    ],
)
def test_what_slices_would_misread_is_left_to_the_whole(short_slices, text):
    with pytest.raises(InputError):
        in_slices(text)


@pytest.mark.parametrize("indent", [None, 1])
def test_a_large_file_keeps_its_gaps_and_labels(tmp_path, indent):
    fields = np.random.default_rng(0).normal(size=(300, 8, 9))
    fields[200, 3, 4] = np.nan
    labels = ["a: [1]", "b"] * 150
    path = tmp_path / "fields.json"
    path.write_text(json.dumps({"label": labels, "fields": fields.tolist()}, indent=indent))
    np.testing.assert_array_equal(read_fields(path, (8, 9))[:], fields)
    assert open_file(path)["label"]().whole().tolist() == labels


def test_a_long_list_of_identifiers_keeps_every_digit(tmp_path):
    runs = [2**60 + index % 10 for index in range(300)]
    (tmp_path / "runs.json").write_text(json.dumps({"run": runs}))
    assert open_file(tmp_path / "runs.json")["run"]().whole().tolist() == runs
