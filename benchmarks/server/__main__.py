"""Run the server's benchmarks: all of them, or those named."""

from typing import Annotated

import typer

from benchmarks.server import compare, strain, streams

PARTS = {
    "start": strain.start_up,
    "compare": compare.main,
    "streams": streams.main,
    "fleet": streams.fleet,
    "sources": streams.many_sources,
    "overload": strain.overload,
    "workers": strain.workers,
    "soak": strain.soak,
}


def main(
    only: Annotated[list[str] | None, typer.Option(help=f"Among {', '.join(PARTS)}.")] = None,
    seconds: Annotated[int, typer.Option(help="Of each measurement.")] = 3,
) -> None:
    for name in only or PARTS:
        print(f"\n## {name}\n", flush=True)
        PARTS[name](seconds)


if __name__ == "__main__":
    typer.run(main)
