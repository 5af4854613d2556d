"""A self-contained HTML page of sections. Every text is escaped here, and nowhere else."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, Protocol

HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; overflow-wrap: anywhere;
  max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin: 2rem 0 .5rem; font-size: 1.25rem }
p { margin: .5rem 0 }
img { max-width: 100% }
.scroll { overflow-x: auto; margin: .8rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { border-bottom: 1px solid #dce1e8; padding: .25rem 1.5rem .25rem 0; text-align: left;
  vertical-align: top }
</style>
"""


class Figure(Protocol):
    """A Matplotlib figure. The service does not depend on that library."""

    def savefig(self, fname: Any, *, format: str, dpi: int, metadata: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()  # the first row is the header
    figure: Figure | None = None


def render(title: str, sections: Sequence[Section]) -> str:
    parts = [HEAD, _tags("title", [title]), _tags("h1", [title])]
    for section in sections:
        parts += [_tags("h2", [section.title]), _tags("p", section.text)]
        if section.table:
            header, *rows = section.table
            cells = [_tags("th", header), *(_tags("td", row) for row in rows)]
            body = "\n".join(f"<tr>{row}</tr>" for row in cells)
            parts.append(f'<div class="scroll"><table>\n{body}\n</table></div>')
        if section.figure:
            parts.append(f'<img alt="{escape(section.title)}" src="{_data_url(section.figure)}">')
    return "\n".join(parts) + "\n</html>\n"


def _tags(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
