"""Logs as one JSON object a line, in which no text can break out of its string."""

import json
import logging
import logging.config
from datetime import UTC, datetime
from typing import Any

_logger = logging.getLogger("fieldgate")


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": timestamp(record.created),
            "level": record.levelname.lower(),
            "event": record.name,
            "message": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)  # ASCII only, so no terminal escape survives


CONFIG = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonLines}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"fieldgate": {"level": "INFO"}, "uvicorn": {"level": "ERROR"}},
}


def configure() -> None:
    logging.config.dictConfig(CONFIG)
    logging.captureWarnings(True)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def info(event: str, message: str, **facts: Any) -> None:
    _logger.info(message, extra={"facts": {"event": event, **facts}})


def error(event: str, message: str, cause: BaseException | None = None, **facts: Any) -> None:
    _logger.error(message, exc_info=cause, extra={"facts": {"event": event, **facts}})
