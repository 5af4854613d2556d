"""The queries and the v1 bodies. Each class both validates a request and describes it in OpenAPI.

Readings are left to their model, which knows their shape and checks them far faster.
"""

from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar
from urllib.parse import parse_qsl

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError

from fieldgate.engine.limits import MAX_TAG_LENGTH
from fieldgate.errors import InputError, name_faulty_keys
from fieldgate.streams.order import Action

MAX_NOTE_LENGTH = 500
ACTIONS = "/actions"  # after a source in a path

Q = TypeVar("Q", bound="Request")

Numbers = list[float | None]
Grid = Annotated[
    list[Numbers] | list[list[Numbers]],
    Field(description="Rows of readings, or one such grid a component. null is a missing sensor."),
]
ByName = Annotated[dict[str, Any], Field(description="By sensor. An absent one is missing.")]
Time = Annotated[str | float, Field(description="An ISO 8601 date, or a number.")]
Source = Annotated[
    str, Field(max_length=MAX_TAG_LENGTH, description="Tags the metrics and the audit.")
]
Explain = Annotated[bool, Field(description="Add the readings that were expected.")]
Repair = Annotated[bool, Field(description="Add a rejected frame with its suspects replaced.")]
Record = Annotated[
    bool, Field(description="false makes this an experiment, which leaves no record or history.")
]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    expected: ClassVar[str] = ""  # what to say of a wrong set of keys
    key_sets: ClassVar[list[set[str]]] = []  # the only ones that go together, if any are listed

    @classmethod
    def check_keys(cls, document: Any) -> None:
        """All that a body needs whose values are left to the model."""
        if not isinstance(document, dict):
            raise InputError(f"the body must be a JSON object: {cls.expected}")
        if cls.key_sets and document.keys() not in cls.key_sets:
            raise InputError(cls.expected)

    @classmethod
    def read(cls, document: Any) -> Self:
        """Its messages never quote a key or a value that the client chose."""
        cls.check_keys(document)
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
            if fault["type"] in ("extra_forbidden", "missing") or not fault["loc"]:
                raise InputError(cls.expected) from error
            if fault["type"] == "bool_parsing":
                raise InputError(f"{fault['loc'][0]} must be true or false") from error
            raise InputError(name_faulty_keys(error)) from error

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: Any) -> Any:
        schema = handler(core_schema)
        if cls.key_sets:
            choices = [{"required": sorted(k), "maxProperties": len(k)} for k in cls.key_sets]
            handler.resolve_ref_schema(schema)["anyOf"] = choices
        return schema


class ModelQuery(Request):
    record: Record = True

    @property
    def is_detailed(self) -> bool:
        """Whether it asks for work that costs more, and so queues apart."""
        return False


class PointQuery(ModelQuery):
    expected = "the query has an unknown parameter; this call takes source, record"

    source: Source = ""


class StreamQuery(ModelQuery):
    expected = "the query has an unknown parameter; this call takes explain, repair, record"

    explain: Explain = False
    repair: Repair = False

    @property
    def is_detailed(self) -> bool:
        return self.explain or self.repair


class FrameQuery(StreamQuery):
    expected = "the query has an unknown parameter; this call takes source, explain, repair, record"

    source: Source = ""


class NoQuery(Request):
    expected = "this call takes no query"
    record: ClassVar[bool] = True
    is_detailed: ClassVar[bool] = False


class ListQuery(Request):
    order: Literal["name", "trouble"] = "name"
    contains: str = Field("", description="List the sources whose names hold this, in any case.")
    after: str = Field("", description="List the sources whose names sort after this one.")
    limit: int = Field(10_000, ge=1, le=100_000)


@lru_cache(maxsize=4096)  # a sensor sends the same query every time
def read_query(kind: type[Q], text: bytes) -> Q:
    pairs = parse_qsl(text.decode(), keep_blank_values=True)
    flags = {name for name, field in kind.model_fields.items() if field.annotation is bool}
    return kind.read({name: value or ("true" if name in flags else "") for name, value in pairs})


def read_source(name: Any) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= MAX_TAG_LENGTH):
        raise InputError(f"a source's name must be a text of 1 to {MAX_TAG_LENGTH} characters")
    if name.endswith(ACTIONS):
        raise InputError(f"a source's name may not end in {ACTIONS}")
    return name


class Frames(Request):
    """One of the three keys."""

    expected = (
        'expected {"field": grid} or {"fields": [grid, ...]}, or for named sensors '
        '{"readings": {name: number}} or a list of such objects under "readings", and no other key'
    )
    key_sets = [{"field"}, {"fields"}, {"readings"}]

    field: SkipValidation[Grid] = None  # type: ignore[assignment]
    fields: SkipValidation[list[Grid]] = None  # type: ignore[assignment]
    readings: SkipValidation[ByName | list[ByName]] = None  # type: ignore[assignment]


class TimedFrame(Request):
    """A time, and one of the other two keys. Named sensors may also be keys beside the time."""

    model_config = ConfigDict(extra="allow")
    expected = 'expected {"time": ..., "readings": {name: number}}, or "field" for a grid'
    plain_keys: ClassVar[list[set[str]]] = [{"time", "readings"}, {"time", "field"}]

    time: SkipValidation[Time] = None  # type: ignore[assignment]
    field: SkipValidation[Grid] = None  # type: ignore[assignment]
    readings: SkipValidation[ByName] = None  # type: ignore[assignment]


class TimedFrames(Request):
    expected = 'expected {"frames": [{"time": ..., "readings": {...}}, ...]}, and no other key'

    frames: SkipValidation[list[TimedFrame]]


class FleetFrame(TimedFrame):
    """The same with a source."""

    expected = 'expected {"source": ..., "time": ..., "readings": {...}}, or "field" for a grid'
    plain_keys = [keys | {"source"} for keys in TimedFrame.plain_keys]

    source: str = Field(min_length=1, max_length=MAX_TAG_LENGTH)


class FleetFrames(Request):
    expected = 'expected {"frames": [{"source": ..., "time": ..., "readings": {...}}, ...]}'

    frames: SkipValidation[list[FleetFrame]]


class OperatorAction(Request):
    expected = 'expected {"action": ..., "sensor": ..., "note": ...}, of which action is needed'

    action: Action
    sensor: str | None = Field(None, description="Without one, the action is on the whole plant.")
    note: str = Field("", max_length=MAX_NOTE_LENGTH, description="Who did it, and why.")


class Points(Request):
    expected = 'expected {"points": [[x, ...], ...]}, and no other key'

    points: SkipValidation[list[list[float]] | list[float]] = Field(
        description="A row a point, in the order of the model's coordinates."
    )


class PointReadings(Points):
    expected = 'expected {"points": [[x, ...], ...], "values": [...]}, and maybe "false_alarm"'

    values: SkipValidation[Numbers | list[Numbers] | dict[str, Numbers]] = Field(
        description="One a point. For several solutions, such a list under the name of each."
    )
    false_alarm: float | None = Field(
        None, strict=True, gt=0, lt=1, description="Default: the model's."
    )
