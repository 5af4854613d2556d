"""From users' files and messages to arrays. What is malformed or ambiguous raises InputError.

The ways in are `recordings` for a gate's timed frames, `fields` for a grid's, `sensors.choice` for
a training table, `sensors.records` for messages, and `tables.table` for any other named columns.
Below them, a format of arrays is reduced to `stored.Stored`, and a table to `tables.block.Source`.
"""
