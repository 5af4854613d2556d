"""A user's own ONNX model as stage 2."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from fieldgate.errors import ProblemError
from fieldgate.gate.own_classifier import own_probabilities
from fieldgate.runtime import Graph
from fieldgate_training.gate.classifier.own_classifier import adopt_classifier
from fieldgate_training.gate.schema import Classifier
from tests.gate.problems import harmonic, share, trained

LEVEL = 500
SCORES = "flat = Flatten(x)\n centred = Sub(flat, level)\n scores = MatMul(centred, weights)\n"


def save_model(path, signature, body, classes=2):
    """A least-squares reading of the slope, which only works in the user's own units."""
    fields, labels = harmonic(2000, np.random.default_rng(0))
    slope = np.linalg.lstsq(fields.reshape(-1, 160), np.where(labels == "east", 1, -1), 1e-2)[0]
    model = parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 15]> mine {signature} {{ {body} }}'
    )
    weights = np.outer(slope, [20, -20][-classes:])
    for name, values in {"weights": weights, "level": LEVEL}.items():
        model.graph.initializer.append(numpy_helper.from_array(np.float32(values), name))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("signature", "body", "output", "classes", "batched"),
    [
        ("(float[n,10,16] x) => (float[n,2] scores)", SCORES, "logits", 2, True),
        ("(float[1,1,10,16] x) => (float[1,2] scores)", SCORES, "logits", 2, False),
        ("(float[n,160] x) => (float[n,1] scores)", SCORES, "logits", 1, True),
        (
            "(float[n,10,16,1] x) => (float[n,2] p)",
            SCORES + "p = Softmax(scores)",
            "probabilities",
            2,
            True,
        ),
    ],
)
def test_usual_signatures_are_understood(tmp_path, rng, signature, body, output, classes, batched):
    path = save_model(tmp_path / "mine.onnx", signature, body, classes)
    fields, labels = harmonic(200, rng)
    spec = Classifier(path=path, labels=["east", "west"], output=output)
    content, own = adopt_classifier(spec, LEVEL + fields[:8, None])
    assert own.batched == batched
    given = own_probabilities(Graph(content), own, LEVEL + fields[:, None]).argmax(1)
    assert (np.array(spec.labels)[given] == labels).mean() > 0.9


@pytest.mark.parametrize(
    ("signature", "labels", "output", "cause"),
    [
        ("(float[n,16,10] x) => (float[n,2] scores)", "ab", "logits", r"takes \(16, 10\)"),
        ("(float[n,10,16] x) => (float[n,2] scores)", "abc", "logits", "names 3 classes"),
        ("(float[n,10,16] x) => (float[n,2] scores)", "ab", "probabilities", "classifier.output"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(tmp_path, rng, signature, labels, output, cause):
    path = save_model(tmp_path / "mine.onnx", signature, SCORES)
    with pytest.raises(ProblemError, match=cause):
        spec = Classifier(path=path, labels=list(labels), output=output)
        adopt_classifier(spec, LEVEL + harmonic(8, rng)[0][:, None])


def test_the_gate_stands_in_front_of_it(tmp_path, rng):
    """This model's output is NaN for the steepest fields."""
    body = SCORES + "cap = Constant<value = float {900.0}>()\n square = Mul(scores, scores)\n"
    body += "room = Sub(cap, square)\n root = Sqrt(room)\n out = Add(scores, root)"
    save_model(tmp_path / "mine.onnx", "(float[n,10,16] x) => (float[n,2] out)", body)
    fields, labels = harmonic(1000, rng)
    text = 'field = "p"\nlabel = "side"\n'
    text += '[classifier]\npath = "mine.onnx"\nlabels = ["east", "west"]\noutput = "logits"'
    gate = trained(tmp_path, text, p=LEVEL + fields, side=labels)

    fresh, truth = harmonic(1000, rng)
    fresh[::2, 4, 4] = np.nan
    verdicts = gate.classify(LEVEL + fresh)
    given = np.array([verdict.label or "" for verdict in verdicts])
    assert (given == truth)[::2].mean() > 0.7
    assert ((given != truth) & (given != "")).mean() < 0.015
    unanswered = [v for v in verdicts if "no finite" in (v.detail or "")]
    assert len(unanswered) > 10
    assert share(unanswered, "model uncertainty") == 1
    fresh[:, 6, 6] += 1
    assert share(gate.classify(LEVEL + fresh), "physics violation") == 1
