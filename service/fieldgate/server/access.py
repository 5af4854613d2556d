"""Who may call: bearer keys, and the refusal to face a network without them."""

import hashlib
import hmac
import ipaddress
from collections.abc import Iterable

from pydantic import SecretStr

from fieldgate.engine.limits import HttpError
from fieldgate.errors import InputError
from fieldgate.server.settings import Settings

# The probes, and files that are the same on every server.
OPEN_PATHS = frozenset({"/v2/health/live", "/v2/health/ready", "/", "/docs", "/openapi.json"})
OPEN_FOLDERS = ("/static/", "/docs/")


class Keys:
    def __init__(self, keys: Iterable[SecretStr]) -> None:
        # Digests have one length, so that the comparison does not betray a key's.
        self._digests = [_digest(key.get_secret_value().encode()) for key in keys]

    def check(self, path: str, authorization: bytes) -> None:
        if not self._digests or path in OPEN_PATHS or path.startswith(OPEN_FOLDERS):
            return
        scheme, _, key = authorization.partition(b" ")
        given = _digest(key.strip())
        matches = [hmac.compare_digest(given, digest) for digest in self._digests]
        if scheme.lower() != b"bearer" or not any(matches):
            raise HttpError(401, "this call needs a valid key, as Authorization: Bearer KEY")


def check_exposure(address: str, settings: Settings) -> None:
    if not (
        ipaddress.ip_address(address).is_loopback or settings.api_keys or settings.allow_anonymous
    ):
        raise InputError(
            f"on {settings.host} other machines could call this server: "
            "set FIELDGATE_API_KEYS, or pass --allow-anonymous"
        )


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
