"""Tensors as the Open Inference Protocol writes them: as JSON, or as bytes after the JSON."""

import math
import struct
import sys
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError

from fieldgate.engine.limits import MAX_BODY_BYTES, MAX_TAG_LENGTH, check_readings
from fieldgate.errors import InputError, name_faulty_keys
from fieldgate.readers.numbers import as_numbers
from fieldgate.server.bodies import json_items

DTYPES = {
    "BOOL": "?",
    **{f"FP{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
    **{f"INT{bits}": f"<i{bits // 8}" for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": f"<u{bits // 8}" for bits in (8, 16, 32, 64)},
}
InputType = Literal[
    "FP16", "FP32", "FP64", "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64"
]
Size = Annotated[int, Field(ge=0, le=MAX_BODY_BYTES)]
Tag = Annotated[str, Field(max_length=MAX_TAG_LENGTH)]

MAX_TENSORS = 2000  # one for each named sensor
# A numeric tensor may not hold null, and JSON has no NaN. This one is past every threshold.
NO_NUMBER = sys.float_info.max


class Message(BaseModel):
    """Clients add keys of their own, which are ignored."""

    model_config = ConfigDict(strict=True)


class InputParameters(Message):
    binary_data_size: Size | None = None


class InputTensor(Message):
    name: str = Field(max_length=1024)
    shape: list[Size] = Field(min_length=1, max_length=4)
    datatype: InputType
    parameters: InputParameters | None = None
    data: SkipValidation[list[Any] | None] = Field(None, description="Flat or nested, row first.")


class OutputParameters(Message):
    binary_data: bool | None = None


class RequestedOutput(Message):
    name: Tag
    parameters: OutputParameters | None = None


class RequestParameters(Message):
    binary_data_output: bool = False
    source: Tag | None = None
    explain: bool = False
    repair: bool = False
    false_alarm: float | None = Field(default=None, gt=0, lt=1)


class InferenceRequest(Message):
    id: Tag | None = None
    inputs: list[InputTensor] = Field(min_length=1, max_length=MAX_TENSORS)
    outputs: list[RequestedOutput] | None = Field(None, max_length=MAX_TENSORS)
    parameters: RequestParameters | None = None


class Output(NamedTuple):
    datatype: str
    values: Callable[[Any], Any]  # of some of the results
    shape: tuple[int, ...] = ()  # for one result

    def encode(self, results: Any, binary: bool) -> bytes:
        """None is an empty text, or else NaN."""
        values = self.values(results)
        if (
            self.datatype == "FP64"
            and len(values) == 1
            and type(value := values[0]) is float
            and math.isfinite(value)
        ):
            return (
                struct.pack("<d", value) if binary else orjson.dumps(value)
            )  # without NumPy's overhead
        if self.datatype != "BYTES":
            array = np.array(values, DTYPES[self.datatype]).ravel()
            if binary:
                return array.tobytes()
            finite = array.dtype.kind != "f" or np.isfinite(array).all()
            return json_items(array if finite else np.nan_to_num(array, nan=NO_NUMBER))
        if not binary:
            return json_items([text or "" for text in values])
        texts = [(text or "").encode() for text in values]
        return b"".join(struct.pack("<I", len(text)) + text for text in texts)


def read_request(document: Any) -> tuple[InferenceRequest, dict[str, NDArray[Any]]]:
    """The JSON part of a body, and the tensors that it holds itself."""
    if not isinstance(document, dict):
        raise InputError("the body must be a JSON object; /docs has examples")
    try:
        request = InferenceRequest.model_validate(document)
    except ValidationError as error:
        raise InputError(name_faulty_keys(error)) from error
    if len({tensor.name for tensor in request.inputs}) < len(request.inputs):
        raise InputError("inputs: one name is given twice")
    arrays = {}
    for index, tensor in enumerate(request.inputs):
        if (tensor.data is None) == (_binary_size(tensor) is None):
            raise InputError(f"inputs.{index} needs either data or parameters.binary_data_size")
        if tensor.data is not None:
            array, tensor.data = as_numbers(tensor.data, f"inputs.{index}.data"), None
            if array.shape not in ((math.prod(tensor.shape),), tuple(tensor.shape)):
                raise InputError(f"inputs.{index}.data has shape {array.shape}, not {tensor.shape}")
            arrays[tensor.name] = _reshape(array, tensor)
    return request, arrays


def read_binary(request: InferenceRequest, data: memoryview) -> dict[str, NDArray[Any]]:
    """The tensors that follow the JSON part, in the order of the inputs."""
    sizes = [_binary_size(tensor) for tensor in request.inputs]
    if (expected := sum(filter(None, sizes))) != len(data):
        raise InputError(
            f"{len(data)} bytes follow the JSON, but the inputs' binary_data_size is {expected}; "
            "Inference-Header-Content-Length must give the length of the JSON"
        )
    arrays = {}
    for index, (tensor, size) in enumerate(zip(request.inputs, sizes, strict=True)):
        if size is None:
            continue
        dtype = np.dtype(DTYPES[tensor.datatype])
        if size != math.prod(tensor.shape) * dtype.itemsize:
            raise InputError(f"inputs.{index}: {size} bytes are no {tensor.datatype}{tensor.shape}")
        array = _reshape(np.frombuffer(data[:size], dtype), tensor)
        check_readings(array.size)
        arrays[tensor.name], data = as_numbers(array, f"inputs.{index}"), data[size:]
    return arrays


def _binary_size(tensor: InputTensor) -> int | None:
    return tensor.parameters.binary_data_size if tensor.parameters else None


def _reshape(array: NDArray[Any], tensor: InputTensor) -> NDArray[Any]:
    if not array.size:
        raise InputError(f"an input of shape {tensor.shape} is empty")
    return array.reshape(tensor.shape)
