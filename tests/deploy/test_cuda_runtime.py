"""The CUDA path of the runtime, on a stand-in that computes on the CPU and fails as CUDA does."""

import subprocess

import numpy as np
import pytest
from onnx import TensorProto, helper

import fieldgate
from fieldgate import runtime
from fieldgate.errors import BundleError, DeviceError, InputNote
from fieldgate_training.problems import darcy
from tests.deploy.programs import ROOT


@pytest.fixture
def cuda(monkeypatch):
    real = runtime.onnxruntime.InferenceSession

    class Session:
        rows, fails, without_kernel = {}, None, ()

        def __init__(self, content, options, providers, **more):
            self.on_gpu = providers[0][0] == runtime.CUDA
            if self.on_gpu and self.fails == "to load":
                raise RuntimeError(
                    "CUDA failure 35: CUDA driver version is insufficient\n for CUDA"
                )
            self.real = real(content, options, providers=["CPUExecutionProvider"], **more)
            self.get_inputs, self.get_outputs = self.real.get_inputs, self.real.get_outputs
            if not self.on_gpu:
                self.io_binding = self.real.io_binding
                self.run_with_iobinding = self.real.run_with_iobinding

        def get_providers(self):
            return [runtime.CUDA]

        def get_provider_graph_assignment_info(self):
            parts = self.real.get_provider_graph_assignment_info()
            return [part for part in parts if part.get_nodes()[0].op_type in self.without_kernel]

        def run(self, names, inputs):
            if self.fails == "to run":
                raise RuntimeError("cuDNN is unavailable: dlopen failed for libcudnn.so.9")
            self.rows.setdefault(self, []).extend(map(len, inputs.values()))
            return self.real.run(names, inputs)

    monkeypatch.setattr(runtime.onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(runtime.onnxruntime, "get_available_providers", lambda: [runtime.CUDA])
    monkeypatch.setattr(runtime.onnxruntime, "preload_dlls", lambda: print("Failed to load"))
    runtime._preload_cuda.cache_clear()
    return Session


@pytest.mark.parametrize("count", [1, 3, 65, 513, 1100])
def test_a_batch_is_padded_by_at_most_two_in_runs_of_bounded_size(cuda, count):
    on_cpu, on_gpu = (fieldgate.load("darcy", device, threads=1) for device in ("cpu", "cuda"))
    fields = darcy.sample(8, np.random.default_rng(0)).pressure
    field = next(each for each in fields if on_cpu.classify(each).decision == "accepted")
    batch = field * np.linspace(1, 1.0001, count)[:, None, None]
    expected = on_cpu.judge(batch).score
    cuda.rows.clear()
    np.testing.assert_allclose(on_gpu.judge(batch).score, expected, rtol=1e-5)
    for runs in cuda.rows.values():  # of each graph
        assert count <= sum(runs) < 2 * count and max(runs) <= 512
        assert all(rows.bit_count() == 1 for rows in runs)
    assert cuda.rows


@pytest.mark.parametrize(
    ("fails", "cause"), [("to load", "driver version"), ("to run", "libcudnn")]
)
def test_the_device_is_blamed_in_one_line_and_nothing_is_printed(cuda, fails, cause, capsys):
    cuda.fails = fails
    with pytest.raises(DeviceError, match=f"driver 580.*cuDNN 9.*{cause}") as raised:
        fieldgate.load("darcy", "cuda")
    assert "\n" not in str(raised.value) and not capsys.readouterr().out
    with pytest.raises(BundleError):
        runtime.Graph(b"junk", "cuda")


@pytest.mark.filterwarnings("error")
def test_nodes_that_cuda_leaves_to_the_cpu_are_named_at_the_start(cuda):
    nodes = [helper.make_node("Tan", ["x"], ["t"]), helper.make_node("Exp", ["t"], ["y"])]
    x, y = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n"])] for name in "xy")
    opsets = [helper.make_opsetid("", runtime.OPSET)]
    model = helper.make_model_gen_version(helper.make_graph(nodes, "g", x, y), opset_imports=opsets)
    runtime.Graph(model.SerializeToString(), "cuda")
    cuda.without_kernel = ["Tan"]
    with pytest.warns(InputNote, match="run on the CPU, and not on CUDA: 1 Tan$"):
        runtime.Graph(model.SerializeToString(), "cuda")


def test_the_gpu_has_an_environment_that_no_other_target_installs_into():
    def recipe(*arguments):
        command = ["make", "--dry-run", "--always-make", *arguments]
        return subprocess.check_output(command, cwd=ROOT, text=True)

    on_gpu = recipe("serve", "GPU=1")
    assert on_gpu.index("--yes onnxruntime") < on_gpu.index("onnxruntime-gpu[cuda,cudnn]==")
    assert "build/gpu/bin/fieldgate serve --device cuda" in on_gpu and ".venv" not in on_gpu
    assert "build/gpu" not in recipe("serve") + recipe("test")
