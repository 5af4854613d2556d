"""The shipped gate behind BentoML's adaptive batching. Its binary route takes .npy as base64."""

from base64 import b64decode

import bentoml
import numpy as np
import orjson

import fieldgate
from fieldgate.readers.npy import parse_npy


@bentoml.service(workers=1, logging={"access": {"enabled": False}})
class Darcy:
    def __init__(self) -> None:
        self.gate = fieldgate.load("darcy", threads=1)

    @bentoml.api(batchable=True, max_batch_size=64)
    def json(self, fields: np.ndarray) -> list[dict]:
        return self._verdicts(fields)

    @bentoml.api(batchable=True, max_batch_size=64)
    def npy(self, fields: list[str]) -> list[dict]:
        return self._verdicts(np.stack([parse_npy(b64decode(field)) for field in fields]))

    def _verdicts(self, fields: np.ndarray) -> list[dict]:
        return orjson.loads(orjson.dumps(self.gate.classify(fields)))
