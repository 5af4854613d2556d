"""The `fieldgate` command. Each subcommand imports what it needs, so that start-up stays quick."""

import sys

import typer

from fieldgate.cli import epinn, gate, info, serve, training
from fieldgate.cli.terminal import printable
from fieldgate.errors import FieldgateError

app = typer.Typer(
    help="A safety gate for sensor pipelines.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    serve.serve,
    gate.classify,
    gate.calibrate,
    epinn.predict,
    epinn.check,
    info.info,
    training.generate,
    training.train,
):
    app.command()(command)


def main() -> None:
    try:
        app()
    except (FieldgateError, OSError) as error:
        lines = map(printable, f"fieldgate: {error}".split("\n"))
        print(*lines, sep="\n", file=sys.stderr)
        sys.exit(2)
