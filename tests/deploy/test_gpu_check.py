"""The parity check of benchmarks/gpu.py, with the CPU standing in for a sound and a faulty GPU."""

import pytest

import fieldgate
from benchmarks import gpu
from fieldgate.bundle import SHIPPED


@pytest.mark.parametrize(("name", "call"), [("darcy", "judge"), ("loop", "steps")])
@pytest.mark.parametrize("gain", [1.0, 1.02])
def test_a_device_that_computes_otherwise_fails(monkeypatch, gain, name, call):
    real_load, real_inputs = fieldgate.load, gpu.inputs

    def load(folder, device="cpu"):
        gate = real_load(folder)
        if device == "cuda":
            real = getattr(gate, call)
            setattr(gate, call, lambda *given: real(*given[:-1], gain * given[-1]))
        return gate

    monkeypatch.setattr(fieldgate, "load", load)
    monkeypatch.setattr(gpu, "inputs", lambda model: real_inputs(model, 100))
    assert gpu.agrees(SHIPPED / name, "cuda") == (gain == 1)
