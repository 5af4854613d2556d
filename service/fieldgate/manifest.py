"""What the manifest of every bundle holds. Each kind of model adds its own keys."""

import hashlib
import json
from typing import Annotated, Any, Final, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints

# Each key that is new in a version has a default that describes the bundles before it.
FORMAT_VERSION: Final = 3

# Safe as a file name, in a URL path and as a metric label.
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")]


class Strict(BaseModel):
    """An immutable record in which an unknown key or a non-finite number is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Dimension(Strict):
    """An axis of a gate's fields, as the training data had it."""

    name: str
    values: list[float] | list[str] | None = None  # its coordinates, in their stored order
    unit: str | None = None


class Manifest(Strict):
    format_version: Literal[1, 2, 3] = FORMAT_VERSION
    kind: str
    name: Name
    version: str = ""
    files: dict[Name, str] = {}  # SHA-256 of each
    missing: list[float] = []  # numbers that stand for a gap, such as −9999
    units: dict[str, str] = {}  # the units attribute of each array in the training data
    dimensions: list[Dimension] = []


def content_version(manifest: dict[str, Any]) -> str:
    """A hash of the manifest as it is stored, and so of every file that it lists."""
    content = {key: value for key, value in manifest.items() if key != "version"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:8]
