"""Fields for the page to start from."""

import io
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fieldgate.bundle import SHIPPED, read_bundle
from fieldgate.gate.model import Gate
from fieldgate.gate.reference import REFERENCE
from fieldgate.readers.jsons import fields_from_json, parse_json

EXAMPLES = Path(__file__).with_name("examples")  # links to the repository's; files in a wheel
EXAMPLE_TITLES = {
    "accepted.json": "A clean field",
    "physics-violation.json": "A faulty field",
    "model-uncertainty.json": "An uncertain field",
}


def samples(gate: Gate) -> list[dict[str, Any]]:
    """The examples for the shipped gate, and for any other the synthetic fields in its bundle."""
    if gate.manifest.version == _shipped_version():
        return [
            {"name": title, "field": fields_from_json(parse_json((EXAMPLES / file).read_bytes()))}
            for file, title in EXAMPLE_TITLES.items()
        ]
    centred = np.load(io.BytesIO(gate.bundle.files[REFERENCE]), allow_pickle=False)["fields"]
    fields = (centred + np.reshape(gate.manifest.offset, (-1, 1, 1))).reshape(
        -1, *gate.manifest.layout.shape
    )
    # They are blends, so some lie between two labels. A fault shows best on an accepted one.
    order = np.argsort(~gate.judge(fields).accepted, kind="stable")
    return [
        {"name": f"Synthetic field {number}", "field": field}
        for number, field in enumerate(fields[order], 1)
    ]


@cache
def _shipped_version() -> str:
    return read_bundle(SHIPPED / "darcy").manifest.version
