"""A bundle of format 2, trained on simulated tanks, and the answers that its release gave."""

import json
from pathlib import Path

import orjson
import pytest

import fieldgate

WRITTEN = Path(__file__).with_name("format_2")


def assert_same(found, stored):
    if isinstance(stored, dict):
        assert list(found) == list(stored)
        assert_same(list(found.values()), list(stored.values()))
    elif isinstance(stored, list):
        for one, other in zip(found, stored, strict=True):
            assert_same(one, other)
    else:
        assert found == (pytest.approx(stored, rel=1e-9) if type(stored) is float else stored)


def test_it_opens_whole_and_answers_as_it_did():
    model = fieldgate.load(WRITTEN / "tanks")
    manifest = json.loads((WRITTEN / "tanks" / "manifest.json").read_text())
    assert model.manifest.model_dump(mode="json", exclude_unset=True) == manifest
    stored = json.loads((WRITTEN / "answers.json").read_text())
    answers = {
        "predict": model.predict(stored["points"]),
        "check": model.check(stored["points"], stored["values"]),
    }
    found = orjson.loads(orjson.dumps(answers, option=orjson.OPT_SERIALIZE_NUMPY))
    assert_same(found, {key: stored[key] for key in answers})
