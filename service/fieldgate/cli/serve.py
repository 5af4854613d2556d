"""The commands that start the HTTP service, and replay its audit."""

import sys
from pathlib import Path
from typing import Annotated, Any

import orjson
from typer import Argument, Context, Option

from fieldgate.errors import InputError, name_faulty_keys
from fieldgate.runtime import Device


def _option(meaning: str, default: str | int | None = None) -> Any:
    return Option(help=meaning, show_default=default is not None and str(default))


def serve(
    context: Context,
    models: Annotated[Path | None, _option("A folder of bundles.", "the shipped ones")] = None,
    host: Annotated[str | None, _option("Address to listen on.", "127.0.0.1")] = None,
    port: Annotated[int | None, _option("Port; 0 takes a free one.", 8000)] = None,
    device: Annotated[Device | None, _option("Where the models run.", "cpu")] = None,
    workers: Annotated[int | None, _option("Processes; at most one a core.", 1)] = None,
    threads: Annotated[int | None, _option("Model threads a worker.", "by the CPU limit")] = None,
    audit: Annotated[Path | None, _option("A folder in which to record every verdict.")] = None,
    audit_megabytes: Annotated[int | None, _option("The audit folder's size.", 1024)] = None,
    allow_anonymous: Annotated[
        bool | None, Option("--allow-anonymous", help="Serve other machines without keys.")
    ] = None,
    queue_seconds: Annotated[float | None, _option("Work that may wait.", 1)] = None,
    read_seconds: Annotated[float | None, _option("Time for a request to arrive.", 30)] = None,
    reload_seconds: Annotated[float | None, _option("Time between looks at --models.", 1)] = None,
    drain_seconds: Annotated[int | None, _option("Time to go on serving after SIGTERM.", 0)] = None,
    max_sources: Annotated[int | None, _option("Sources named in the metrics.", 100)] = None,
    state: Annotated[str | None, _option("A file or redis://... for streams.", "a file")] = None,
    max_streams: Annotated[int | None, _option("Sources that may have a history.", 100_000)] = None,
    state_megabytes: Annotated[int | None, _option("The size of all histories.", 1800)] = None,
    idle_seconds: Annotated[float | None, _option("Time to keep a history.", "90 days")] = None,
    silent_seconds: Annotated[float | None, _option("Least pause that is silence.", 600)] = None,
) -> None:
    """Serve models over HTTP.

    Each option is also a variable, as in FIELDGATE_PORT. Keys go in FIELDGATE_API_KEYS.
    """
    from pydantic import ValidationError

    from fieldgate.server.run import run
    from fieldgate.server.settings import Settings

    given = {name: value for name, value in context.params.items() if value is not None}
    try:
        settings = Settings(**given)
    except ValidationError as error:
        raise InputError(f"option or FIELDGATE_ variable {name_faulty_keys(error)}") from error
    run(settings)


def replay(
    audit: Annotated[Path, Argument(help="An audit folder, or a version or segment in one.")],
    explain: Annotated[bool, Option("--explain", help="Add the expected readings.")] = False,
    repair: Annotated[bool, Option("--repair", help="Add the repaired frames.")] = False,
) -> None:
    """Judge an audit's rejections again, and print each verdict as a line of JSON.

    Exits with status 1 if a decision differs from the recorded one.
    """
    from fieldgate.observe import replay

    differing = 0
    for record, answer in replay.replay(audit, explain, repair):
        request = {key: record[key] for key in ("request_id", "source", "index")}
        sys.stdout.buffer.write(orjson.dumps(request | vars(answer)) + b"\n")
        differing += answer.decision != record["decision"]
    if differing:
        print(f"fieldgate: {differing} decisions differ from their records", file=sys.stderr)
        sys.exit(1)
