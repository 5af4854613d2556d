"""From array code to an ONNX graph, by running it on a stand-in that records each operation.

The fit is NumPy code, so torch's exporter does not apply; it also starts slower than a fit runs.
Every operator here has a float64 kernel in ONNX Runtime, on the CPU and on CUDA.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from fieldgate.runtime import OPSET


class Recorder:
    """Stands in for the `numpy` module."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def emit(self, operator: str, *inputs: Any, **attributes: Any) -> "Traced":
        names = [each.name if isinstance(each, Traced) else self._store(each) for each in inputs]
        name = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return Traced(self, name)

    def _store(self, value: Any) -> str:
        # A Python number is a float; indices and masks come as lists or arrays.
        array = np.asarray(value, np.float64 if np.isscalar(value) else None, order="C")
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def concatenate(self, parts: Sequence[Any], axis: int) -> "Traced":
        return self.emit("Concat", *parts, axis=axis)

    def reshape(self, value: Any, shape: Sequence[int]) -> "Traced":
        return self.emit("Reshape", value, list(shape))

    def take(self, table: Any, indices: Any, axis: int = 0) -> "Traced":
        return self.emit("Gather", table, indices, axis=axis)

    def astype(self, value: Any, _: type[int]) -> "Traced":
        return self.emit("Cast", value, to=onnx.TensorProto.INT64)

    def searchsorted(self, ranked: Any, values: Any) -> Any:
        """By bisection."""
        bits = max(len(ranked), 1).bit_length()
        table = self.emit("Identity", np.r_[0, ranked, np.full(2**bits, np.inf)][: 2**bits])
        index: Any = np.zeros(1, int)
        for bit in reversed(range(bits)):
            further = index + np.array([2**bit])
            index = self.where(self.less(self.take(table, further), values), further, index)
        return index

    def tan(self, value: Any) -> Any:
        return self.sin(value) / self.cos(value)

    def sinh(self, value: Any) -> Any:
        return (self.exp(value) - self.exp(-value)) / 2

    def cosh(self, value: Any) -> Any:
        return (self.exp(value) + self.exp(-value)) / 2

    cos = partialmethod(emit, "Cos")
    fmax = partialmethod(emit, "Max")
    fmin = partialmethod(emit, "Min")
    less = partialmethod(emit, "Less")
    sign = partialmethod(emit, "Sign")
    exp = partialmethod(emit, "Exp")
    log = partialmethod(emit, "Log")
    maximum = partialmethod(emit, "Max")
    minimum = partialmethod(emit, "Min")
    sin = partialmethod(emit, "Sin")
    sqrt = partialmethod(emit, "Sqrt")
    tanh = partialmethod(emit, "Tanh")
    where = partialmethod(emit, "Where")


def _operator(name: str, reflected: bool = False) -> Callable[["Traced", Any], "Traced"]:
    return lambda self, other: self.recorder.emit(name, *(self, other)[:: -1 if reflected else 1])


@dataclass(frozen=True)
class Traced:
    """Stands in for an array."""

    recorder: Recorder
    name: str

    __array_ufunc__ = None  # so that `array * traced` comes here
    __add__, __radd__ = _operator("Add"), _operator("Add", reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __matmul__, __rmatmul__ = _operator("MatMul"), _operator("MatMul", reflected=True)
    __pow__, __rpow__ = _operator("Pow"), _operator("Pow", reflected=True)

    @property
    def mT(self) -> "Traced":
        return self.recorder.emit("Transpose", self, perm=[0, 2, 1])

    def __abs__(self) -> "Traced":
        return self.recorder.emit("Abs", self)

    def __neg__(self) -> "Traced":
        return self.recorder.emit("Neg", self)

    def __getitem__(self, index: tuple[slice, slice]) -> "Traced":
        """Some columns of every row."""
        columns = index[1]
        return self.recorder.emit(
            "Slice",
            self,
            [columns.start or 0],
            [2**31 if columns.stop is None else columns.stop],
            [-1],
        )


def trace(
    function: Callable[[Any, Any], Sequence[Any]],
    name: str,
    columns: int,
    outputs: Sequence[str],
    width: int,
) -> bytes:
    """The graph of `function(table, xp)`, whose results each have `width` columns.

    A single column is given as a flat list.
    """
    shape = [width] if width > 1 else []
    recorder = Recorder()
    for result, output in zip(function(Traced(recorder, name), recorder), outputs, strict=True):
        recorder.reshape(result, [-1, *shape])
        recorder.nodes[-1].output[0] = output
    double = onnx.TensorProto.DOUBLE
    graph = helper.make_graph(
        recorder.nodes,
        "epinn",
        [helper.make_tensor_value_info(name, double, ["batch", columns])],
        [helper.make_tensor_value_info(output, double, ["batch", *shape]) for output in outputs],
        recorder.constants,
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    content: bytes = model.SerializeToString()
    return content
