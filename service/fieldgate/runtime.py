"""ONNX Runtime, set up so that a graph runs where it was asked to and gives the same numbers."""

import io
import math
import os
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldgate.errors import BundleError, DeviceError, note

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, at import
import onnxruntime

Device = Literal["cpu", "cuda"]

OPSET = 18  # of the graphs that training writes
CUDA = "CUDAExecutionProvider"
CUDA_OPTIONS = {
    "use_tf32": "0",  # it would move scores near a threshold
    "cudnn_conv_algo_search": "HEURISTIC",  # an exhaustive search would stall each new batch shape
    # The memory that a run takes is never given back, so take no more than it needs.
    "arena_extend_strategy": "kSameAsRequested",
    "cudnn_conv_use_max_workspace": "0",
}
CUDA_RUN_NUMBERS = 2**19  # of input in one run, which bounds that memory
SMALL_ROW = 2**14  # numbers; to copy a larger one in and out costs what kept buffers would save
CUDA_NEEDS = "It needs a supported NVIDIA card, driver 580 or later, CUDA 13 and cuDNN 9"


class _Buffers(NamedTuple):
    binding: Any
    row: NDArray[Any]
    outputs: list[NDArray[Any]]


class Graph:
    """One ONNX graph, whose only input and every output have the batch as their first axis."""

    def __init__(self, content: bytes, device: Device = "cpu", threads: int | None = None) -> None:
        providers = _providers(device)
        try:
            self._session = _session(content, providers, threads)
        except Exception as error:  # ONNX Runtime's errors share no other base
            if device == "cpu":
                raise BundleError(f"ONNX Runtime cannot load the graph: {error}") from error
            Graph(content, "cpu", 1)  # the bundle is at fault only if it fails there too
            raise _cuda_error("did not start", error) from error
        if device == "cuda" and self._session.get_providers()[0] != CUDA:
            raise DeviceError(f"CUDA did not start. {CUDA_NEEDS}")
        self._on_gpu = device == "cuda"
        if self._on_gpu:
            _note_nodes_on_the_cpu(self._session)
        self.inputs: list[str] = [each.name for each in self._session.get_inputs()]
        self._input = self.inputs[0]
        outputs = self._session.get_outputs()
        self._outputs = [output.name for output in outputs]
        self._bindable = all(
            each.type in ("tensor(float)", "tensor(double)")
            and len(each.shape) > 0
            and all(isinstance(length, int) for length in each.shape[1:])
            for each in outputs
        )
        self._idle: deque[_Buffers] = deque()  # as many as threads have run at once

    def __call__(self, batch: NDArray[Any]) -> list[NDArray[Any]]:
        if self._on_gpu and len(batch):
            return self._run_on_gpu(batch)
        if len(batch) == 1 and batch.size <= SMALL_ROW and self._bindable:
            return self._run_alone(batch)
        outputs: list[NDArray[Any]] = self._session.run(self._outputs, {self._input: batch})
        return outputs

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        """Of a graph with several inputs, by name."""
        try:
            outputs: list[NDArray[Any]] = self._session.run(self._outputs, inputs)
        except Exception as error:
            if self._on_gpu:
                raise _cuda_error("failed", error) from error
            raise
        return outputs

    def repeated(self, inputs: Mapping[str, NDArray[Any]]) -> Iterator[list[NDArray[Any]]]:
        """Runs on contiguous arrays that the caller changes between runs. Outputs are reused."""
        outputs = self.run(inputs)
        yield outputs
        while self._on_gpu:  # which would copy bound inputs only once
            yield self.run(inputs)
        binding = self._binding(inputs, outputs)
        while True:
            self._session.run_with_iobinding(binding)
            yield outputs

    def _run_alone(self, row: NDArray[Any]) -> list[NDArray[Any]]:
        """Through buffers that stay bound, as handing over arrays is much of a small run's time."""
        try:
            buffers = self._idle.pop()
        except IndexError:
            buffers = None
        if buffers is None or row.shape != buffers.row.shape or row.dtype != buffers.row.dtype:
            buffers = self._bind(row.copy())
        buffers.row[...] = row
        self._session.run_with_iobinding(buffers.binding)
        outputs = [output.copy() for output in buffers.outputs]
        self._idle.append(buffers)
        return outputs

    def _bind(self, row: NDArray[Any]) -> _Buffers:
        outputs = self._session.run(self._outputs, {self._input: row})
        return _Buffers(self._binding({self._input: row}, outputs), row, outputs)

    def _binding(self, inputs: Mapping[str, NDArray[Any]], outputs: list[NDArray[Any]]) -> Any:
        binding = self._session.io_binding()
        over = onnxruntime.OrtValue.ortvalue_from_numpy
        for name, array in inputs.items():
            binding.bind_ortvalue_input(name, over(array))
        for name, array in zip(self._outputs, outputs, strict=True):
            binding.bind_ortvalue_output(name, over(array))
        return binding

    def _run_on_gpu(self, batch: NDArray[Any]) -> list[NDArray[Any]]:
        """Each run has a power of two of rows, so that the GPU meets few shapes."""
        most = 1 << max(0, (CUDA_RUN_NUMBERS // batch[0].size).bit_length() - 1)
        runs = []
        for start in range(0, len(batch), most):
            part = batch[start : start + most]
            rows = 1 << (len(part) - 1).bit_length()
            padded = part if rows == len(part) else np.resize(part, (rows, *part.shape[1:]))
            try:
                outputs = self._session.run(self._outputs, {self._input: padded})
            except Exception as error:  # cuDNN is loaded only now, so its absence shows here
                raise _cuda_error("failed", error) from error
            runs.append([output[: len(part)] for output in outputs])
        return runs[0] if len(runs) == 1 else list(map(np.concatenate, zip(*runs, strict=True)))


def usable_cpus(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may use. ONNX Runtime itself ignores a container's limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        if (cgroup / names[0]).is_file():
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            if quota.isdigit():
                limits.append(max(1, math.floor(int(quota) / int(period))))
    return min(limits)


def _providers(device: Device) -> list[Any]:
    if device not in ("cpu", "cuda"):
        raise DeviceError(f"the device is cpu or cuda, not {device!r}")
    if _installed("onnxruntime") and _installed("onnxruntime-gpu"):
        raise DeviceError(
            "onnxruntime and onnxruntime-gpu overwrite each other: uninstall both, then install one"
        )
    if device == "cpu":
        return ["CPUExecutionProvider"]
    if CUDA not in onnxruntime.get_available_providers():
        raise DeviceError("CUDA needs onnxruntime-gpu in place of onnxruntime, and an NVIDIA GPU")
    _preload_cuda()
    return [(CUDA, CUDA_OPTIONS)]


@cache
def _preload_cuda() -> None:
    with redirect_stdout(io.StringIO()):  # it prints what it misses, in the midst of our output
        onnxruntime.preload_dlls()


def _session(content: bytes, providers: list[Any], threads: int | None) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or usable_cpus()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.log_severity_level = 4  # failures arrive as exceptions
    return onnxruntime.InferenceSession(content, options, providers=providers, enable_fallback=0)


def _note_nodes_on_the_cpu(session: Any) -> None:
    """To forbid them would refuse an equation with a tangent, for which CUDA has no kernel."""
    parts = [part for part in session.get_provider_graph_assignment_info() if part.ep_name != CUDA]
    counts = Counter(node.op_type for part in parts for node in part.get_nodes())
    if counts:
        listed = ", ".join(f"{count} {operator}" for operator, count in sorted(counts.items()))
        note(f"these nodes of a graph run on the CPU, and not on CUDA: {listed}")


def _cuda_error(what: str, cause: Exception) -> DeviceError:
    return DeviceError(f"CUDA {what}. {CUDA_NEEDS}. It said: {' '.join(str(cause).split())[:600]}")


def _installed(distribution: str) -> bool:
    return any(metadata.distributions(name=distribution))
