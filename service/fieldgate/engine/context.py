"""What the engine knows of a request, apart from its readings."""

from dataclasses import dataclass

from fieldgate.engine.memory import Allocation


@dataclass(slots=True)
class Context(Allocation):
    request_id: str = ""
    route: str = ""  # such as "classify"
    source: str | None = None
    recorded: bool = True  # False for an experiment, which leaves no audit, metric or history
    size: int = 0  # of the input as it came, in bytes. Requests of like size queue together
    is_wanted: bool = True  # work that nobody awaits any more is dropped
