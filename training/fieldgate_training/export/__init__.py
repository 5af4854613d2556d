"""From a torch module to an ONNX graph that is checked against it.

Torch's own exporter takes seconds a graph, which is longer than most gates take to train. Here
the module runs once while its operations are recorded.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from fieldgate.errors import ProblemError
from fieldgate.runtime import Graph
from fieldgate_training.export.recorder import Recorder


def export_graph(
    module: nn.Module, example: Tensor, name: str, outputs: Sequence[str], tolerance: float = 1e-3
) -> bytes:
    """Export a module of one batched input, `name`, that returns a tuple of `outputs`.

    Whatever is computed from the input must keep the batch as its first axis. On `example`, of
    two rows or more, each output must match torch to within `tolerance` of its largest value.
    """
    module = module.cpu().eval()
    with torch.no_grad():
        expected = module(example)
        # Recorded at one batch size and checked at another, so that none is built in.
        recorded = example[:2].clone() if len(example) > 2 else torch.cat([example, example[:1]])
        with Recorder(name, recorded) as recorder:
            results = module(recorded)
        content = serialise(recorder.model(dict(zip(outputs, results, strict=True))))
    for output, ours, theirs in zip(
        outputs, Graph(content)(example.numpy()), expected, strict=True
    ):
        reference = theirs.double().numpy()
        allowed = tolerance * np.abs(reference).max(initial=0)
        if ours.shape != reference.shape or not np.abs(ours - reference).max(initial=0) <= allowed:
            raise ProblemError(f"the exported {output!r} is not finite, or differs from torch's")
    return content


def serialise(model: onnx.ModelProto) -> bytes:
    """The model's bytes, without the source lines and paths that an exporter may leave in it."""
    graph = model.graph
    values = (*graph.input, *graph.output, *graph.value_info, *graph.initializer)
    parts: list[Any] = [model, graph, *graph.node, *values]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    content: bytes = model.SerializeToString()
    return content
