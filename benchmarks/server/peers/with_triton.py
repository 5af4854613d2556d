"""The shipped gate behind Triton's dynamic batcher. Takes the port."""

import os
import sys

import numpy as np
from pytriton.decorators import batch
from pytriton.model_config import ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig

import fieldgate

gate = fieldgate.load("darcy", threads=1)


@batch
def infer(field: np.ndarray) -> dict[str, np.ndarray]:
    verdicts = gate.classify(field)
    return {
        "decision": np.array([[each.decision.encode()] for each in verdicts], object),
        "label": np.array([[(each.label or "").encode()] for each in verdicts], object),
        "physics_score": np.array([[each.physics.score] for each in verdicts], float),
        "entropy": np.array(
            [[each.uncertainty and each.uncertainty.entropy] for each in verdicts], float
        ),
    }


del os.environ["PYTHONPATH"]  # Triton's relay process needs NumPy 1
config = TritonConfig(
    http_address="127.0.0.1", http_port=int(sys.argv[1]), allow_grpc=False, allow_metrics=False
)
with Triton(config=config) as triton:
    triton.bind(
        "darcy",
        infer,
        inputs=[Tensor((32, 32), np.float32, "field")],
        outputs=[
            *(Tensor((1,), bytes, name) for name in ("decision", "label")),
            *(Tensor((1,), np.float64, name) for name in ("physics_score", "entropy")),
        ],
        config=ModelConfig(max_batch_size=64),
        strict=False,
    )
    triton.serve()
