"""The `fieldgate` command. The server and training are imported only by their own subcommands."""

import gc
import io
import sys
import warnings
from typing import Any

import typer

from fieldgate.cli import clean, compare, epinn, gate, info, serve, training, watch
from fieldgate.cli.terminal import printable
from fieldgate.errors import FieldgateError, InputNote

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
    watch.watch,
    clean.clean,
    compare.compare,
    gate.calibrate,
    epinn.predict,
    epinn.check,
    serve.replay,
    info.info,
    training.generate,
    training.train,
):
    app.command(short_help=str(command.__doc__).splitlines()[0])(command)  # or it is cut short


def main() -> None:
    gc.freeze()  # searching the imported modules for garbage takes a tenth of a short command
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    show_warning, told = warnings.showwarning, set()

    def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if category is not InputNote:
            show_warning(message, category, *place)
        elif str(message) not in told:
            told.add(str(message))
            print(printable(f"Note: {message}"), file=sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", InputNote)
            warnings.showwarning = show  # type: ignore[assignment]
            app()
    except (FieldgateError, OSError) as error:
        lines = map(printable, f"fieldgate: {error}".split("\n"))
        print(*lines, sep="\n", file=sys.stderr)
        sys.exit(2)
