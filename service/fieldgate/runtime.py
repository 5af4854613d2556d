"""ONNX Runtime, set up so that a graph runs where it was asked to and gives the same numbers."""

import math
import os
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fieldgate.errors import BundleError, DeviceError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, at import
import onnxruntime

Device = Literal["cpu", "cuda"]

OPSET = 18  # of the graphs that training writes
CUDA = "CUDAExecutionProvider"
# TF32 would move scores near a threshold; an exhaustive search would stall each new batch shape.
CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
CUDA_BATCH_GROWTH = 8


class Graph:
    """One ONNX graph, whose only input and every output have the batch as their first axis."""

    def __init__(self, content: bytes, device: Device = "cpu", threads: int | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or usable_cpus()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4  # failures arrive as exceptions
        providers = _providers(device)
        try:
            self._session = onnxruntime.InferenceSession(
                content, options, providers=providers, enable_fallback=0
            )
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise BundleError(f"ONNX Runtime cannot load the graph: {error}") from error
        if device == "cuda" and self._session.get_providers()[0] != CUDA:
            raise DeviceError("CUDA did not start: check the GPU, its driver, CUDA 13 and cuDNN 9")
        self._padded = device == "cuda"
        self._input = self._session.get_inputs()[0].name
        self._outputs = [output.name for output in self._session.get_outputs()]

    def __call__(self, batch: NDArray[Any]) -> list[NDArray[Any]]:
        if not self._padded:
            outputs: list[NDArray[Any]] = self._session.run(self._outputs, {self._input: batch})
            return outputs
        outputs = self._session.run(self._outputs, {self._input: pad_batch(batch)})
        return [output[: len(batch)] for output in outputs]


def pad_batch(batch: NDArray[Any]) -> NDArray[Any]:
    """Repeat the batch up to a size of 1, 8, 64, ..., so that a GPU meets few shapes."""
    size = 1
    while size < len(batch):
        size *= CUDA_BATCH_GROWTH
    return np.resize(batch, (size, *batch.shape[1:]))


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
    onnxruntime.preload_dlls()
    return [(CUDA, CUDA_OPTIONS)]


def _installed(distribution: str) -> bool:
    return any(metadata.distributions(name=distribution))
