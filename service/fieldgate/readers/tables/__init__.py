"""Named columns, from a file of any format or from Python objects."""
