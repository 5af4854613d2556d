"""The parity check of benchmarks/gpu.py, with the CPU standing in for a sound and a faulty GPU."""

import pytest

import fieldgate
from benchmarks import gpu
from fieldgate.bundle import SHIPPED


@pytest.mark.parametrize("gain", [1.0, 1.02])
def test_a_device_that_computes_otherwise_fails(monkeypatch, gain):
    real_load, real_inputs = fieldgate.load, gpu.inputs

    def load(folder, device="cpu"):
        gate = real_load(folder)
        if device == "cuda":
            judge = gate.judge
            gate.judge = lambda fields: judge(gain * fields)
        return gate

    monkeypatch.setattr(fieldgate, "load", load)
    monkeypatch.setattr(gpu, "inputs", lambda model: real_inputs(model, 200))
    assert gpu.agrees(SHIPPED / "darcy", "cuda") == (gain == 1)
