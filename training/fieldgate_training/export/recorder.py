"""Records the torch operations that depend on one input. All others fold into constants."""

from collections.abc import Callable, Mapping
from typing import Any

import onnx
from torch import Tensor
from torch.overrides import TorchFunctionMode

from fieldgate.errors import ProblemError
from fieldgate_training.export.builder import Builder
from fieldgate_training.export.operators import OPERATORS

# These take only a type and a device from their tensor.
CONSTANT_MAKERS = {"new_ones", "new_zeros", "new_full", "new_tensor"}


class Recorder(TorchFunctionMode):
    def __init__(self, name: str, example: Tensor) -> None:
        self._graph = Builder(name, example)

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs, graph = kwargs or {}, self._graph
        result = func(*args, **kwargs)
        parts = result if isinstance(result, list | tuple) else [result]
        if not (parts and isinstance(parts[0], Tensor) and graph.varies([*args, *kwargs.values()])):
            return result
        # A property, such as `mT`, arrives as its descriptor's method.
        name = getattr(func, "__self__").__name__ if func.__name__ == "__get__" else func.__name__  # noqa: B009
        if name in CONSTANT_MAKERS or (name == "to" and not graph.varies(args[0])):
            return result
        if (translate := OPERATORS.get(name.strip("_"))) is None:
            raise ProblemError(f"the operation {name!r} cannot be exported to ONNX")
        names = translate(graph, result, *args, **kwargs)
        for part, each in zip(parts, [names] if isinstance(names, str) else names, strict=True):
            graph.bind(part, each)
        return result

    def model(self, outputs: Mapping[str, Tensor]) -> onnx.ModelProto:
        return self._graph.model(outputs)
