"""From a torch module to an ONNX graph that is checked against it."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from onnxscript import optimizer, rewriter
from onnxscript.rewriter.rules import common as rules
from torch import Tensor, nn

from fieldgate.errors import ProblemError
from fieldgate.runtime import OPSET, onnxruntime  # type: ignore[attr-defined]

ANY_SIZE = 2**31
SIMPLIFICATIONS = (
    rules.materialize_reshape_shape_rule,
    rules.reshape_reshape_rule,
    rules.collapse_slice_rule,
    rules.collapse_slice2_rule,
)


def export_graph(
    module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], tolerance: float = 1e-3
) -> bytes:
    """Export a module that takes the `inputs` in order, and returns a tuple of `outputs`.

    The first axis of each input is the batch. Read its length as `x.shape[0]`, since `len(x)`
    would fix it. On the `inputs`, of two rows or more, each output must match torch to within
    `tolerance` of its largest value.
    """
    module = module.cpu().eval()
    examples = tuple(inputs.values())
    with torch.no_grad():
        expected = module(*examples)
        content = serialise(_traced(module, inputs, outputs))
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    results = session.run(None, {name: value.numpy() for name, value in inputs.items()})
    for name, ours, theirs in zip(outputs, results, expected, strict=True):
        reference = theirs.double().numpy()
        allowed = tolerance * np.abs(reference).max(initial=0)
        if ours.shape != reference.shape or not np.abs(ours - reference).max(initial=0) <= allowed:
            raise ProblemError(f"the exported {name!r} is not finite, or differs from torch's")
    return content


def serialise(model: onnx.ModelProto) -> bytes:
    """The model's bytes, without the source lines and paths that an exporter leaves in it."""
    graph = model.graph
    values = (*graph.input, *graph.output, *graph.value_info, *graph.initializer)
    parts: list[Any] = [model, graph, *graph.node, *values]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    content: bytes = model.SerializeToString()
    return content


def _traced(
    module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str]
) -> onnx.ModelProto:
    # Traced at one batch size and checked at another, so that none is built in.
    examples = tuple(torch.cat([each, each[:1]]) for each in inputs.values())
    batch = torch.export.Dim("batch")
    shapes = torch.export.ShapesCollection()
    for each in examples:
        shapes[each] = {0: batch}
    return _optimised(_exported(module, examples, shapes, list(inputs), outputs))


def _exported(
    module: nn.Module,
    examples: tuple[Any, ...],
    shapes: Any,
    names: list[str],
    outputs: Sequence[str],
) -> ir.Model:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns that torchvision is absent
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            torch.export.export(
                module, examples, dynamic_shapes=shapes.dynamic_shapes(module, examples)
            ),
            input_names=names,
            output_names=outputs,
            opset_version=OPSET,
            verbose=False,
            optimize=False,
        )
    assert program is not None
    return program.model


def _optimised(model: ir.Model) -> onnx.ModelProto:
    """As the default optimiser, which would also drop the addition of any number under 1e-8."""
    optimizer.inline(model)
    optimizer.fold_constants(
        model, onnx_shape_inference=True, input_size_limit=ANY_SIZE, output_size_limit=ANY_SIZE
    )
    rewriter.rewrite(model, SIMPLIFICATIONS)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.DeduplicateInitializersPass(size_limit=ANY_SIZE)(model)
    passes.CommonSubexpressionEliminationPass()(model)
    proto: onnx.ModelProto = ir.to_proto(model)
    return proto


def export_template(
    module: nn.Module,
    inputs: Mapping[str, Any],
    outputs: Sequence[str],
    open_lengths: Sequence[int],
) -> bytes:
    """A graph whose weights keep their names, so that others can take their place.

    An input may be a named tuple. Each axis that is a multiple of an open length can have any.
    """
    flat: dict[str, Tensor] = {}
    for name, value in inputs.items():
        flat |= value._asdict() if hasattr(value, "_asdict") else {name: value}
    shapes = torch.export.ShapesCollection()
    for each in flat.values():
        axes = [k for k, size in enumerate(each.shape) if any(size % n == 0 for n in open_lengths)]
        shapes[each] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    model = _exported(module.eval(), tuple(inputs.values()), shapes, list(flat), outputs)
    optimizer.inline(model)
    weights = set(module.state_dict())

    def may_fold(node: ir.Node) -> bool | None:
        return False if any(each and each.name in weights for each in node.inputs) else None

    optimizer.fold_constants(model, onnx_shape_inference=True, should_fold=may_fold)
    rewriter.rewrite(model, SIMPLIFICATIONS[1:])
    passes.RemoveUnusedNodesPass()(model)
    proto: onnx.ModelProto = ir.to_proto(model)
    # Torch takes the lengths that broadcast to be equal, and ONNX Runtime would hold it to that.
    del proto.graph.value_info[:]
    for value in (*proto.graph.input, *proto.graph.output):
        for axis in value.type.tensor_type.shape.dim:
            axis.ClearField("dim_param")
    return serialise(proto)
