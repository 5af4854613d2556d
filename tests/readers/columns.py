"""Named columns of a file or of text, as a dict."""

from fieldgate.readers.stored import DEFAULTS
from fieldgate.readers.tables.sources import text_source
from fieldgate.readers.tables.table import Table, open_table
from fieldgate.readers.text.lines import decoded_lines


def read_columns(path, names, options=DEFAULTS):
    return dict(zip(names, open_table(path, names, options).read(names).values.T, strict=True))


def parse_columns(body, names):
    table = Table(text_source(lambda: decoded_lines([body], None), names), None, DEFAULTS)
    return dict(zip(names, table.read(names).values.T, strict=True))
