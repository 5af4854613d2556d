"""Calling a user's own ONNX model as stage 2."""

import numpy as np

from fieldgate.gate.manifest import OwnClassifier
from fieldgate.gate.rule import Floats
from fieldgate.runtime import Graph

SUM_TOLERANCE = 0.01  # half precision rounds this coarsely


def own_probabilities(graph: Graph, own: OwnClassifier, fields: Floats) -> Floats:
    """Class probabilities for fields in the user's units; NaN where the output is unusable."""
    with np.errstate(all="ignore"):
        inputs = fields.reshape(-1, *own.input_shape).astype(own.input_type)
        batches = [inputs] if own.batched else inputs[:, None]
        outputs = [graph(batch)[own.output_index].reshape(len(batch), -1) for batch in batches]
        values = np.concatenate(outputs, dtype=np.float64)
        usable = np.isfinite(values).all(1)
        if values.shape[1] == 1:  # a binary model that scores its second label alone
            first = np.zeros_like(values) if own.output == "logits" else 1 - values
            values = np.hstack([first, values])
        if own.output == "logits":
            values = np.exp(values - values.max(1, keepdims=True))
        else:
            usable &= (values.min(1) >= 0) & (np.abs(values.sum(1) - 1) <= SUM_TOLERANCE)
        return np.where(np.reshape(usable, (-1, 1)), values / values.sum(1, keepdims=True), np.nan)
