"""Delimited text and spreadsheets: their lines, cells, header and rows."""
