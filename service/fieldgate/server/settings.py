"""The server's options. Each is a flag of `fieldgate serve` and a FIELDGATE_* variable."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from fieldgate.bundle import SHIPPED
from fieldgate.runtime import Device, usable_cpus

MOST_THREADS = 4  # by default; past that the GIL is the limit, and workers are the remedy


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="FIELDGATE_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    models: Path = SHIPPED
    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8000, ge=0, le=65535)
    device: Device = "cpu"
    workers: int = Field(1, ge=1, le=256)
    threads: int | None = Field(None, ge=1, le=256)
    api_keys: Annotated[list[SecretStr], NoDecode] = []  # no flag: every user can read those
    allow_anonymous: bool = False
    audit: Path | None = None
    audit_megabytes: int = Field(1024, ge=16)
    queue_seconds: float = Field(1.0, gt=0)
    read_seconds: float = Field(30.0, gt=0)
    reload_seconds: float = Field(1.0, gt=0)
    drain_seconds: int = Field(0, ge=0)
    max_sources: int = Field(100, ge=0)
    state: SecretStr | None = None  # a file, or a URL that may hold a password
    max_streams: int = Field(100_000, ge=1)
    state_megabytes: int = Field(1800, ge=1)
    idle_seconds: float = Field(90 * 86_400, gt=0)
    silent_seconds: float = Field(600, gt=0)

    @property
    def model_threads(self) -> int:
        # The event loop is as busy as the model is, so it keeps one of a worker's cores.
        spare = usable_cpus() // self.workers - 1
        return self.threads or max(1, min(spare, MOST_THREADS))

    @field_validator("api_keys", mode="before")
    @classmethod
    def _split_keys(cls, keys: Any) -> Any:
        if not isinstance(keys, str):
            return keys
        if not (listed := keys.replace(",", " ").split()):
            raise ValueError("is set but holds no key")
        return listed

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_link(cls, port: Any) -> Any:
        """Kubernetes sets FIELDGATE_PORT=tcp://... wherever a Service is named fieldgate."""
        return cls.model_fields["port"].default if str(port).startswith("tcp://") else port
