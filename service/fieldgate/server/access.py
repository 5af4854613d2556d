"""Who may call: holders of a key or, without keys, only programs and pages on this machine."""

import hashlib
import hmac
import ipaddress
import re
from collections.abc import Mapping
from functools import lru_cache

from fieldgate.errors import InputError
from fieldgate.server.call import HttpError
from fieldgate.server.settings import Settings

# The probes, and files that say nothing of this server's models or traffic.
OPEN_PATHS = frozenset({"/v2/health/live", "/v2/health/ready", "/", "/docs", "/openapi.json"})
OPEN_FOLDERS = ("/static/", "/docs/")
REMEDY = "set FIELDGATE_API_KEYS, or pass --allow-anonymous"

_host_name = re.compile(r"\[(.*)\](?::\d*)?|([^:]*)(?::\d*)?").fullmatch


class Access:
    def __init__(self, settings: Settings) -> None:
        # Digests have one length, so that the comparison does not betray a key's.
        self._digests = [_digest(key.get_secret_value().encode()) for key in settings.api_keys]
        self._anonymous = settings.allow_anonymous
        self._host = settings.host.lower()

    def check(self, path: str, headers: Mapping[bytes, bytes]) -> None:
        refusal = self.refusal(headers)
        if refusal and path not in OPEN_PATHS and not path.startswith(OPEN_FOLDERS):
            raise refusal

    def refusal(self, headers: Mapping[bytes, bytes]) -> HttpError | None:
        if self._digests:
            scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
            given = _digest(key.strip())
            matches = [hmac.compare_digest(given, digest) for digest in self._digests]
            if scheme.lower() != b"bearer" or not any(matches):
                return HttpError(401, "this call needs a valid key, as Authorization: Bearer KEY")
        elif not self._anonymous:
            # A browser lets any site post to a loopback port, and read the answer too once that
            # site's name resolves to loopback.
            host, origin = headers.get(b"host"), headers.get(b"origin")
            if host is not None and not _is_local(host, self._host):
                return HttpError(403, f"the Host header must name this machine; or {REMEDY}")
            if origin is not None and origin.partition(b"://")[2].lower() != (host or b"?").lower():
                return HttpError(403, f"pages of other origins may not call this server; {REMEDY}")
        return None


def check_exposure(address: str, settings: Settings) -> None:
    if not (
        ipaddress.ip_address(address).is_loopback or settings.api_keys or settings.allow_anonymous
    ):
        raise InputError(f"on {settings.host} other machines could call this server: {REMEDY}")


@lru_cache(maxsize=64)
def _is_local(host: bytes, own_name: str) -> bool:
    match = _host_name(host.decode("latin-1").lower())
    name = (match[1] or match[2] or "") if match else ""
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return name in ("localhost", own_name) or name.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
