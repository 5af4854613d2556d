"""The self-contained HTML page that training writes beside a bundle."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2
from matplotlib.figure import Figure

PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{{ title }}</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { border-bottom: 1px solid #ccc; padding: .2rem 1.5rem .2rem 0; text-align: left }
</style>
<h1>{{ title }}</h1>
{% for section in sections %}
<h2>{{ section.title }}</h2>
{% for paragraph in section.text %}<p>{{ paragraph }}</p>{% endfor %}
{% if section.table %}<table>
<tr>{% for cell in section.table[0] %}<th>{{ cell }}</th>{% endfor %}</tr>
{% for row in section.table[1:] %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table>{% endif %}
{% if section.figure %}<img alt="{{ section.title }}" src="{{ inline(section.figure) }}">{% endif %}
{% endfor %}
</html>
"""


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()  # the first row is the header
    figure: Figure | None = None


def render(title: str, sections: Sequence[Section]) -> str:
    template = jinja2.Environment(autoescape=True).from_string(PAGE)
    return template.render(title=title, sections=sections, inline=_data_url)


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
