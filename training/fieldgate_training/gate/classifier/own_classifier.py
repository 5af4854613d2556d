"""Finding out how to call a user's own ONNX classifier."""

import math
from typing import Any

import numpy as np
import onnx

from fieldgate.errors import BundleError, ProblemError
from fieldgate.gate.manifest import OwnClassifier
from fieldgate.gate.own_classifier import own_probabilities
from fieldgate.runtime import Graph
from fieldgate_training.export import serialise
from fieldgate_training.gate import schema
from fieldgate_training.gate.data.dataset import Array

FLOATS: dict[int, Any] = {
    onnx.TensorProto.FLOAT16: "float16",
    onnx.TensorProto.FLOAT: "float32",
    onnx.TensorProto.DOUBLE: "float64",
}


def adopt_classifier(spec: schema.Classifier, fields: Array) -> tuple[bytes, OwnClassifier]:
    """The model as one file, and its calling convention, tried on a few clean fields."""
    try:
        model = onnx.load(spec.path)
        content = serialise(model)
        graph = Graph(content)
    except Exception as error:  # protobuf's and ONNX's errors share no other base
        cause = error.__cause__ if isinstance(error, BundleError) else error
        raise ProblemError(f"classifier.path: cannot load {spec.path} as ONNX: {cause}") from error
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value.type.tensor_type for value in model.graph.input if value.name not in weights]
    outputs = [
        i for i, v in enumerate(model.graph.output) if v.type.tensor_type.elem_type in FLOATS
    ]
    if len(inputs) != 1 or inputs[0].elem_type not in FLOATS or len(outputs) != 1:
        raise ProblemError(
            "classifier.path: the model must have one floating-point input and one floating-point "
            "tensor among its outputs (from scikit-learn, export with zipmap=False)"
        )
    batch, *sides = [dim.dim_value for dim in inputs[0].shape.dim] or [0]
    alone = OwnClassifier(
        input_shape=_input_shape(sides, fields.shape[1:]),
        input_type=FLOATS[inputs[0].elem_type],
        output_index=outputs[0],
        output=spec.output,
        batched=False,
    )
    answers = _try(graph, alone, fields)
    _check_answers(spec, answers, _try(graph, alone, fields))
    together = alone.model_copy(update={"batched": True})
    try:
        batches = not batch and np.allclose(
            _try(graph, together, fields), answers, atol=1e-4, equal_nan=True
        )
    except ProblemError:
        batches = False
    return content, together if batches else alone


def _input_shape(declared: list[int], field: tuple[int, ...]) -> list[int]:
    """A field as (components, rows, cols), (rows, cols), (rows, cols, 1) or flat."""
    forms = [field, (math.prod(field),), *([field[1:], (*field[1:], 1)] if field[0] == 1 else [])]
    for form in forms:
        if len(form) == len(declared) and all(
            d in (0, n) for d, n in zip(declared, form, strict=True)
        ):
            return list(form)
    raise ProblemError(
        f"classifier.path: after the batch axis the model takes {tuple(declared)}, but a field is "
        f"{' or '.join(map(str, forms))}"
    )


def _try(graph: Graph, own: OwnClassifier, fields: Array) -> Array:
    try:
        return own_probabilities(graph, own, fields)
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise ProblemError(f"classifier.path: the model fails on a clean field: {error}") from error


def _check_answers(spec: schema.Classifier, answers: Array, again: Array) -> None:
    if answers.shape[1] != len(spec.labels):
        raise ProblemError(
            f"classifier.labels names {len(spec.labels)} classes; "
            f"the model gives {answers.shape[1]}"
        )
    if np.isnan(answers).all():
        raise ProblemError(
            f"classifier.output: on clean fields the model gives no finite {spec.output}"
        )
    if not np.allclose(answers, again, atol=1e-6, equal_nan=True):
        raise ProblemError("classifier.path: the model's answers change from one run to the next")
