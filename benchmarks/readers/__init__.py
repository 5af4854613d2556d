"""The speed of reading files."""
