"""Every node of the shipped graphs has a CUDA kernel, for its operator, version and types."""

import json
from pathlib import Path

import onnx
import pytest
from onnx import TensorProto, helper

from fieldgate.bundle import SHIPPED
from tests.deploy.programs import ROOT

REGISTRY = json.loads(Path(__file__).with_name("cuda_kernels.json").read_text())
GRAPHS = sorted(SHIPPED.glob("*/*.onnx"))


def kernels(operator, version):
    for key, variants in REGISTRY["kernels"].items():
        name, since, until = key.split()
        # As ONNX Runtime matches them: an open range covers only the version that it starts at.
        covered = int(since) == version or int(since) < version <= int(until) < 2**31 - 1
        if name == operator and covered:
            for variant in variants:
                pairs = (part.split("=") for part in variant.split())
                yield {parameter: types.split("|") for parameter, types in pairs}


def without_kernel(model):
    graph = onnx.shape_inference.infer_shapes(model).graph
    opset = next(entry.version for entry in model.opset_import if not entry.domain)
    values = (*graph.input, *graph.output, *graph.value_info)
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    lacking = set()
    for node in graph.node:
        if node.op_type == "Constant":  # it becomes an initializer
            continue
        if node.domain or any(attribute.HasField("g") for attribute in node.attribute):
            lacking.add(f"{node.op_type}, which this test cannot look into")
            continue
        schema = onnx.defs.get_schema(node.op_type, opset)
        pairs = [
            *zip(schema.inputs, node.input, strict=False),
            *zip(schema.outputs, node.output, strict=False),
        ]
        used = {
            parameter: TensorProto.DataType.Name(types[value]).lower()
            for formal, value in pairs
            if value
            for parameter in (formal.type_str, formal.name)
        }
        if not any(
            all(
                used[parameter] in allowed
                for parameter, allowed in kernel.items()
                if parameter in used
            )
            for kernel in kernels(node.op_type, schema.since_version)
        ):
            lacking.add(f"{node.op_type} on {used[schema.inputs[0].type_str]}")
    return lacking


def test_the_registry_is_that_of_the_locked_version():
    lock = (ROOT / "requirements.lock").read_text().split()
    assert f"onnxruntime=={REGISTRY['onnxruntime']}" in lock, "run list_cuda_kernels.py"


def test_the_graphs_of_streams_and_of_coefficients_are_among_those_checked():
    names = {path.stem for path in GRAPHS}
    assert {"stream", "frame", "coefficients", "step"} <= names


@pytest.mark.parametrize("path", GRAPHS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_shipped_graph_can_stay_on_the_gpu(path):
    assert not without_kernel(onnx.load(path))


@pytest.mark.parametrize(("operator", "element"), [("Det", "float"), ("Relu", "int8")])
def test_a_missing_operator_or_type_is_noticed(operator, element):
    x, y = (
        helper.make_tensor_value_info(name, getattr(TensorProto, element.upper()), None)
        for name in "xy"
    )
    graph = helper.make_graph([helper.make_node(operator, ["x"], ["y"])], "one", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
    assert without_kernel(model) == {f"{operator} on {element}"}
