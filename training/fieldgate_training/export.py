"""From a torch module to an ONNX graph that is checked against it."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from fieldgate.errors import ProblemError
from fieldgate.runtime import OPSET, Graph


def export_graph(
    module: nn.Module, example: Tensor, name: str, outputs: Sequence[str], tolerance: float = 1e-3
) -> bytes:
    """Export a module of one batched input, `name`, that returns a tuple of `outputs`.

    On `example`, of two rows or more, each output must match torch to within `tolerance` of its
    largest value.
    """
    module = module.cpu().eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module,
            (example,),
            input_names=[name],
            output_names=list(outputs),
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            opset_version=OPSET,
            external_data=False,
            verbose=False,
        )
        expected = module(example)
    assert program is not None
    content = serialise(program.model_proto)
    for output, ours, theirs in zip(
        outputs, Graph(content)(example.numpy()), expected, strict=True
    ):
        reference = theirs.double().numpy()
        if not np.abs(ours - reference).max() <= tolerance * np.abs(reference).max():
            raise ProblemError(f"the exported {output!r} is not finite, or differs from torch's")
    return content


def serialise(model: onnx.ModelProto) -> bytes:
    """The model's bytes, without the source lines and paths that the exporter leaves in it."""
    graph = model.graph
    values = (*graph.input, *graph.output, *graph.value_info, *graph.initializer)
    parts: list[Any] = [model, graph, *graph.node, *values]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    content: bytes = model.SerializeToString()
    return content
