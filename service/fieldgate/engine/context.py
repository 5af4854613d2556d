"""What the engine knows of a request, apart from its readings."""

from collections.abc import Callable
from dataclasses import dataclass

from fieldgate.engine.memory import Allocation


def always() -> bool:
    return True


@dataclass(slots=True)
class Context:
    request_id: str = ""
    source: str | None = None
    recorded: bool = True  # False for an experiment, which leaves no audit, metric or history
    is_wanted: Callable[[], bool] = always  # work that nobody awaits any more is dropped
    memory: Allocation | None = None
    size: int = 0  # of the input as it came, in bytes. Requests of like size queue together

    def hold(self, size: int) -> None:
        if self.memory:
            self.memory.hold(size)
